"""The reference trainer, with its models, settings, metrics and checkpoints."""
