"""What a `Pipeline` is made of: its arguments, and the one route from samples to a batch."""
