"""What every layer needs: keyed randomness, argument checks, limits, compilation and threads."""
