"""Showing held-out images to a model, and noting what it makes of them."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from augreg.lab.auditing.evidence import Sample
from augreg.lab.auditing.examples import Examples
from augreg.lab.auditing.probe import JITTER, ProbeSettings, train_probe
from augreg.lab.auditing.probe_data import ProbeData, pose_size, stored_sizes
from augreg.lab.auditing.views import View
from augreg.ops.batch import as_batch
from augreg.pipeline import Pipeline
from augreg.steps import Orient
from augreg.steps.base import Step

Model = Callable[[Tensor], Any]

_BATCH_SIZE = 50
_FEATURE_ROWS = 100  # a small class is jittered several times over to reach this
_PIXELS_PER_CLASS, _FEWEST_IMAGES = 2**27, 16  # bounds the memory for very large photos


class Observer:
    """`held` has each class's indexes in `dataset`, and `preprocessing` gives the model's input.

    `layers` are those of the model whose feature maps give a sample its details.
    """

    def __init__(
        self,
        model: Model,
        dataset: Any,
        held: list[np.ndarray],
        preprocessing: tuple[Step, ...],
        border: dict[str, Any],
        seed: int,
        device: torch.device,
        layers: Sequence[nn.Module] = (),
    ) -> None:
        self.layers = layers
        self.model, self.dataset, self.held, self.device = model, dataset, held, device
        self.options = {"seed": seed, **border}
        self.before = [step for step in preprocessing if isinstance(step, Orient)]
        self.after = [step for step in preprocessing if not isinstance(step, Orient)]
        self._images = lru_cache(2)(self._load)
        self._last_input: Tensor | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Put the model in eval mode and tap its linear layers, and afterwards leave it as it was."""
        with ExitStack() as undo, torch.no_grad():
            if isinstance(self.model, nn.Module):
                for module in self.model.modules():
                    undo.callback(setattr, module, "training", module.training)
                    if isinstance(module, nn.Linear):
                        undo.enter_context(module.register_forward_pre_hook(self._tap))
                self.model.eval()
            yield

    def answers(self, label: int, view: View, most: int | None = None) -> np.ndarray:
        """How many of the class's images, seen in `view`, are taken for each class."""
        outputs = self._run(self._images(label)[:most], view.steps, epoch=0)
        chosen = [answer for logits, _ in outputs for answer in logits.argmax(1).tolist()]
        return np.bincount(np.array(chosen, np.int64), minlength=len(self.held))

    def sample(self, label: int, view: View, cut: bool = False) -> Sample:
        """Features under jitter, so that a class's usual place, size or slant is no difference.

        With `cut`, the images first lose what a 90° rotation cuts from a picture that is not square.
        """
        images = self._images(label)
        if cut and any(height != width for height, width in as_batch(images).sizes):
            there, back = (Pipeline(View(False, degrees).steps, **self.options) for degrees in (90, 270))
            images = [back(there([image]))[0] for image in images]
        rounds = math.ceil(_FEATURE_ROWS / len(images))
        steps = [*view.steps, *JITTER]
        maps: dict[nn.Module, list[Tensor]] = {layer: [] for layer in self.layers}

        def pool(layer: nn.Module, _: Any, output: Tensor) -> None:
            maps[layer].append(torch.cat([output.mean((2, 3)), output.amax((2, 3))], 1).cpu())

        with ExitStack() as hooks:
            for layer in self.layers:
                hooks.enter_context(layer.register_forward_hook(pool))
            features = torch.cat([rows for n in range(rounds) for _, rows in self._run(images, steps, n)])
        details = torch.cat(list(map(torch.cat, maps.values())), 1) if maps else features
        brightness = torch.tensor([np.asarray(as_batch([image]).stacks[0]).mean().item() for image in images])
        bright = brightness.argsort(stable=True).argsort() >= len(images) // 2
        return Sample(features, details, bright.repeat(rounds))

    def _load(self, label: int) -> list[Any]:
        images: list[Any] = []
        pixels = 0
        for index in self.held[label].tolist():
            if pixels > _PIXELS_PER_CLASS and len(images) >= _FEWEST_IMAGES:
                break
            images.append(self.dataset[index][0])
            pixels += int(as_batch(images[-1]).sizes.prod())
        return images

    def _tap(self, _: nn.Module, inputs: tuple[Any, ...]) -> None:
        self._last_input = inputs[0] if inputs else None

    def _run(self, images: list[Any], steps: list[Step], epoch: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Batches of logits, with the input of the last linear layer, or with the logits if there is none."""
        pipeline = Pipeline([*self.before, *steps, *self.after], **self.options)
        for start in range(0, len(images), _BATCH_SIZE):
            batch = images[start : start + _BATCH_SIZE]
            self._last_input = None
            inputs = pipeline(batch, ids=np.arange(start, start + len(batch)), epoch=epoch)
            output = self.model(inputs.to(self.device))
            logits = getattr(output, "logits", output)
            if not isinstance(logits, Tensor) or logits.shape != (len(batch), len(self.held)):
                given = (
                    f"shape {tuple(logits.shape)}" if isinstance(logits, Tensor) else type(logits).__name__
                )
                raise ValueError(
                    f"the model must return a tensor with a score for each of the {len(self.held)} classes, "
                    f"of shape {(len(batch), len(self.held))}, not {given}"
                )
            tapped = self._last_input
            features = logits if tapped is None or len(tapped) != len(batch) else tapped.flatten(1)
            yield logits, features.float().cpu()


def probe_observer(examples: Examples, orient: list[Step], settings: ProbeSettings) -> Observer:
    """Train a small probe, and observe that."""
    size = pose_size(stored_sizes(examples, orient))
    data = ProbeData.load(examples, orient, size, settings.train_size, settings.progress)
    probe = train_probe(data, settings)
    layers = [
        layer for layer in probe.modules() if isinstance(layer, nn.ReLU) and settings.chosen.kind != "mlp"
    ]
    return Observer(probe, data.dataset, data.held, (), data.border, settings.seed, settings.device, layers)
