"""A target of your own: a steering angle, which changes sign when the road is mirrored."""

from dataclasses import dataclass

import numpy as np
import torch

import augreg as ar


@dataclass(frozen=True)
class SteeringAngle(ar.Target):
    """Degrees, positive to the right."""

    def apply(self, angles, geometry):
        return np.where(geometry.mirrored, -angles, angles)


def road(angle):
    y, x = np.mgrid[16:0:-1, -11.5:12]
    return np.exp(-((x - y * np.tan(np.radians(angle))) ** 2) / 8).astype(np.float32), float(angle)


# The car was only ever driven through right-hand bends, and is tested on left-hand ones.
train_set, test_set = [road(a) for a in np.linspace(0, 25, 256)], [road(a) for a in np.linspace(-25, -5, 32)]
noise = ar.GaussianNoise(0.05)
pipelines = {
    "no flips": ar.Pipeline([noise], seed=0),
    "flips that leave the angle alone": ar.Pipeline([ar.Flip(), noise], seed=0),
    "flips with SteeringAngle": ar.Pipeline([ar.Flip(), noise], targets=SteeringAngle(), seed=0),
}
for name, pipeline in pipelines.items():
    ((images, angles),) = ar.DataLoader(train_set, pipeline, train=True, batch_size=len(train_set))
    pixels = images.flatten(1)
    weights = torch.linalg.solve(pixels.T @ pixels + torch.eye(pixels.shape[1]), pixels.T @ angles.float())
    ((images, angles),) = ar.DataLoader(test_set, pipeline, train=False, batch_size=len(test_set))
    print(f"{name}: off by {(images.flatten(1) @ weights - angles).abs().mean():.1f}°")
