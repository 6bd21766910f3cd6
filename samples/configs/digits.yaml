# Handwritten digits. The guard keeps a 6 from becoming a 9 if you widen the rotation or add flips.
version: 1
steps:
  - Shift: 2
  - Rotate: 15
  - Scale: 0.1
  - GaussianNoise: 0.05
  - Normalize: {mean: 0.13, std: 0.31}
  - LabelSmoothing: 0.1
guard: glyphs
