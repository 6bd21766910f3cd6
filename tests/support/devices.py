"""The device for the Triton back end's tests: a GPU if there is one."""

import torch

from augreg.ops.batch import to_tensor

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def on_device(batch):
    stacks = [torch.as_tensor(stack) if batch.packing else to_tensor(stack) for stack in batch.stacks]
    return batch._replace(stacks=[stack.to(DEVICE) for stack in stacks])
