# A small plain model against a large regularized one. All arms see the same images, to keep it fair.
#   augreg study --config samples/studies/small-vs-large.yaml --out study/
version: 1
arms:
  small:
    model: {width: 4}
  large:
    model: {width: 32}
  large_regularized:
    model: {width: 32, dropout: 0.3}
    training: {weight_decay: 0.005}
