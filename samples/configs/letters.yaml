# A mirrored b becomes an example of d, and a 6 rotated by 180° an example of 9.
# In any other pose the letter would be no letter, so the guard draws again.
version: 1
steps:
  - Flip: horizontal
  - Flip: vertical
  - Rotate: 10
  - Shift: 1
  - GaussianNoise: 0.03
guard: {classes: glyphs, relabel: true}
