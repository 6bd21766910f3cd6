# Each regularizer alone. Where an arm lists strengths, the validation data picks one.
#   augreg study --config samples/studies/every-regularizer.yaml --out study/
version: 1
arms:
  none: {}
  weight_decay:
    training: {weight_decay: [0.002, 0.02]}
  l1_penalty:
    training: {l1_penalty: [0.00003, 0.0003]}
  l1_proximal:
    training: {l1_proximal: [0.00003, 0.0003]}
  l2_ball:
    training: {l2_radius: [3, 6]}
  l1_ball:
    training: {l1_radius: [200, 500]}
  max_norm:
    training: {max_norm: [0.3, 0.6]}
  weight_noise:
    training: {weight_noise: [0.01, 0.03]}
  dropout:
    model: {dropout: [0.2, 0.5]}
  input_noise:
    model: {input_noise: [0.1, 0.3]}
  hidden_noise:
    model: {hidden_noise: [0.1, 0.3]}
  multiplicative_noise:
    model: {hidden_noise: [0.1, 0.3], multiplicative_noise: true}
  early_stopping:
    training: {check_every: 30, patience: 6}
  stop_and_restart:
    training: {check_every: 30, patience: 6, refit: restart}
  stop_and_continue:
    training: {check_every: 30, patience: 6, refit: continue}
  smoothing:
    steps:
      - LabelSmoothing: {try: [0.05, 0.2]}
  augment:
    steps:
      - Shift: {fraction: 0.07}
      - Rotate: 12
      - Scale: 0.1
