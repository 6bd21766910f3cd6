# What helps when a fifth of the training labels are wrong? Validation and test labels stay true.
#   augreg study --config samples/studies/wrong-labels.yaml --out study/
version: 1
steps:
  - LabelNoise: 0.2
arms:
  none: {}
  weight_decay:
    training: {weight_decay: [0.002, 0.02]}
  dropout:
    model: {dropout: 0.5}
  smoothing:
    steps:
      - LabelSmoothing: 0.2
  early_stopping:
    training: {check_every: 30, patience: 6}
  augment:
    steps:
      - Shift: {fraction: 0.07}
      - Rotate: 12
      - Scale: 0.1
