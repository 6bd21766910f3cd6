# The best recipe found for the 1,000 bundled digits in under 30 s a run, chosen on validation data.
#   augreg train --config samples/configs/digits-best.yaml --out run/
version: 1
steps:
  - Shift: 1
  - Rotate: 10
  - Scale: 0.1
  - Shear: 8
  - Elastic: {alpha: 60, sigma: 6, p: 0.6}
  - LabelSmoothing: 0.3
model: {width: 32}
training: {steps: 1500, weight_decay: 0.006}
