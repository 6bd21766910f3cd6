"""Pipelines of albumentations, torchvision and timm, run by augreg's own steps."""

import pkgutil
from importlib import import_module

from augreg.conversion import albumentations, torchvision

# Importing a module of rules registers them.
for _package in (albumentations, torchvision):
    for _module in pkgutil.iter_modules(_package.__path__):
        import_module(f"{_package.__name__}.{_module.name}")
