"""The torch back end, for any device. It reads the plan on the host, and never waits for the device."""

from augreg.backends.torch.schedule import TorchBackend

BACKEND = TorchBackend()
