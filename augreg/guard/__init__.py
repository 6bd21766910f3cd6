"""Guards, which keep flips and turns from falsifying labels."""

from augreg.guard.guard import Guard

__all__ = ["Guard"]
