"""Lets code that downloads a timm model run with no network, and tests run with an older timm."""

from importlib.metadata import version

import pytest
from packaging.version import Version


def skip_before_timm(release, reason):
    if Version(version("timm")) < Version(release):
        pytest.skip(f"before {release}, timm {reason}")


def without_weights(monkeypatch):
    """Any name gives a tiny untrained ResNet, for 32×32 input."""
    import timm

    create = timm.create_model

    def tiny(name, pretrained=False, **options):
        assert timm.models.get_pretrained_cfg(name) is not None
        return create("test_resnet", pretrained_cfg_overlay={"input_size": (3, 32, 32)}, **options)

    monkeypatch.setattr(timm, "create_model", tiny)
