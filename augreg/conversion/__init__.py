"""Pipelines of albumentations, torchvision and timm, run by augreg's own steps."""
