"""The step that the first release's manual teaches users to write. Its name is also a built-in step's.

Importing this changes what `Gamma` means in a file, so tests import it in a forked process only.
"""

from dataclasses import dataclass

import augreg as ar


@dataclass(frozen=True)
class Gamma(ar.PixelStep):
    spread: float

    def draw(self, rng, size):
        return rng.uniform(1 - self.spread, 1 + self.spread)

    def apply(self, images, gamma):
        return images.clamp(min=0) ** gamma


def pipeline():
    return ar.Pipeline([ar.Flip(), Gamma(0.3), ar.OneOf([Gamma(0.5), ar.Grayscale()])], seed=3)
