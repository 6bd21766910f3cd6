# What the guard is worth on lowercase letters, where a mirrored b is a d.
#   augreg study letters.npz --config samples/studies/letters-guard.yaml --out study/
version: 1
training: {steps: 2000}
confusions: [[b, d]]
arms:
  no_flips: {}
  unguarded:
    steps: [Flip]
  guarded:
    steps: [Flip]
    guard: glyphs
  relabeled:
    steps: [Flip]
    guard: {classes: glyphs, relabel: true}
