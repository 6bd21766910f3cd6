"""The private names of other libraries: that each still exists, and that the public fallbacks work."""

import pytest
import torch

from augreg.core import private


@pytest.mark.filterwarnings("ignore")  # what the libraries say as they are imported
@pytest.mark.parametrize("name", private.NAMES)
def test_the_name_still_exists(name):
    assert private.find(name) is not None, f"{name} has gone: find its successor, in augreg/core/private.py"


def test_a_name_that_has_gone_is_noticed():
    assert private.find("torch:_no_such_name") is None and private.find("torch._no_such_module:name") is None


@pytest.mark.parametrize("gone", [False, True])
def test_shared_memory_with_and_without_the_private_name(monkeypatch, gone):
    if gone:
        monkeypatch.setattr(private, "_new_shared", None)
    memory = private.shared_bytes(24)
    assert memory.is_shared() and (memory.dtype, memory.shape) == (torch.uint8, (24,))
