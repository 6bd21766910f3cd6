# Max-norm at a learning rate that diverges without it. The net has no batch norm, which would hide that.
#   augreg study --config samples/studies/max-norm.yaml --out study/
version: 1
model: {kind: mlp, width: 256, depth: 2, batch_norm: false}
training: {learning_rate: 0.5}
arms:
  low_rate:
    training: {learning_rate: 0.1}
  high_rate: {}
  high_rate_max_norm:
    training: {max_norm: [0.5, 1, 2]}
