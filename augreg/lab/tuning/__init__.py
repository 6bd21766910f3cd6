"""`augreg tune`: the pipeline, length and weight decay with the lowest validation error, in a fixed time."""
