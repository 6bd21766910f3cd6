# The usual recipe for natural photos, with ImageNet's channel statistics.
version: 1
steps:
  - RandomResizedCrop: {size: 224, scale: [0.25, 1]}
  - Flip: horizontal
  - Rotate: 10
  - ColorJitter: {brightness: 0.3, contrast: 0.3, saturation: 0.3}
  - Normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
border: reflect
