"""Finding the strengths at which a change of color, a crop, a blur or noise makes one class into another."""
