import os

import pytest
import torch
from hypothesis import HealthCheck, Phase, settings

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
torch.set_num_threads(1)
# The first backward pass starts a thread for each device, and then no forked test can train. `torch.export` adds a
# fake device, so that pass must come before any test.
if not torch.cuda.is_available():
    torch.ones(1, requires_grad=True).backward()

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate, Phase.shrink],
)
settings.load_profile("seeded")


@pytest.fixture
def two_threads():
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)
