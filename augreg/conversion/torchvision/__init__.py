"""The rules for torchvision's v1 and v2, and for timm. Every module here is imported, which registers its rules."""
