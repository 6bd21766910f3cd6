# Error against the strength of weight decay: the report plots the validation error of each.
#   augreg study --config samples/studies/weight-decay.yaml --out study/
version: 1
arms:
  none: {}
  weight_decay:
    training: {weight_decay: [0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3]}
