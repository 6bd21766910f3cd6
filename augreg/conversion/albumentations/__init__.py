"""The rules for albumentations 2.0.8. Every module here is imported, which registers its rules."""
