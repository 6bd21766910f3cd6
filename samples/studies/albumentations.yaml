# The same shifts, rotations, scales and noise from augreg and from albumentations: test error, and time a run.
# It needs the albumentations extra.
#   augreg study --config samples/studies/albumentations.yaml --seeds 5 --out study/
version: 1
arms:
  augreg:
    steps:
      - Shift: 2
      - Rotate: 12
      - Scale: 0.1
      - GaussianNoise: {std: 0.1, clip: true}
  albumentations:
    steps:
      - Albumentations:
          transform:
            - Affine: {translate_px: [-2, 2], rotate: [-12, 12], scale: [0.9, 1.1], keep_ratio: true, p: 1}
            - GaussNoise: {std_range: [0.1, 0.1], p: 1}
