"""Targets follow a plan, so that they stay true of the pixels."""
