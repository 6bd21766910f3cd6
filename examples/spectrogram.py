"""Time and frequency masks on spectrograms, which are floats of any range."""

import torch

import augreg as ar

seconds = torch.linspace(0, 1, 16_000)
chirps = torch.sin(2 * torch.pi * torch.tensor([[1000], [2000], [3000]]) * seconds**2)
magnitudes = torch.stft(chirps, 256, 128, window=torch.hann_window(256), return_complex=True).abs()
decibels = 20 * magnitudes.clamp(min=1e-4).log10()[:, None]  # (N, 1, frequencies, times), silence at -80

steps = [
    ar.Shift(x=10),
    ar.GaussianNoise(1.0),
    ar.Mask("time", 20, count=2, value=-80),
    ar.Mask("frequency", 15, value=-80),
]
masked = ar.Pipeline(steps, border="edge", seed=0)(decibels)
print(f"{tuple(masked.shape)}, up to {masked.max():.0f} dB, {(masked == -80).float().mean():.0%} masked")
