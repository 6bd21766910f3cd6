"""Guards, which keep flips and rotations from falsifying labels."""

from augreg.guard.guard import Guard

__all__ = ["Guard"]
