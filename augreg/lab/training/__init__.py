"""The reference trainer, with its models, settings, metrics and checkpoints."""

from augreg import _old_pickles

__getattr__ = _old_pickles.module_getattr(__name__)
