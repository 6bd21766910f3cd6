"""`convert`: another library's transform as a Pipeline."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from augreg.conversion.context import Context, Unconverted
from augreg.conversion.declarations import declared_by
from augreg.core.checks import flag
from augreg.pipeline import Pipeline
from augreg.steps import Always
from augreg.steps.base import Step
from augreg.steps.choices import eval_forms
from augreg.targets import Keypoints, Objects, Segmentation


def convert(transform: Any, *, eval: Any = None, strict: bool = False, **pipeline_arguments: Any) -> Pipeline:
    """Convert a pipeline of albumentations, torchvision or timm to augreg's own steps.

    The result gives the same distribution of images and targets, as channels-first floats. Print it to see the Python
    that builds it. A transform that has no native form is wrapped and still runs, with a warning.

    Args:
        transform: A built transform or `Compose`.
        eval: The pipeline for evaluation. By default, that is the deterministic part of `transform`.
        strict: Whether to raise a `ValueError` for a transform that has no native form.
        **pipeline_arguments: For `Pipeline`, such as `seed`, `classes`, `guard` and `batching`. `targets` replaces
            what `bbox_params` and `keypoint_params` declare. For a mask, give `targets=ar.Segmentation()`.

    Examples:
        >>> import albumentations as A
        >>> ar.convert(A.Compose([A.HorizontalFlip(), A.ToTensorV2()])).steps
        (Flip(axis='horizontal', p=0.5),)
    """
    pipeline, messages = converted(transform, eval, flag("strict", strict), pipeline_arguments)
    for message in messages:
        warnings.warn(message, stacklevel=2)
    return pipeline


def converted(
    transform: Any, evaluation: Any, strict: bool, arguments: Mapping[str, Any]
) -> tuple[Pipeline, list[str]]:
    """The pipeline, and what its user should be warned of."""
    if evaluation is not None and "eval_steps" in arguments:
        raise TypeError("give eval or eval_steps, not both")
    targets = arguments.get("targets")
    has_fill = any(isinstance(one, Segmentation) and one.fill is not None for one in _each_of(targets))
    train = Context.before(transform, overrides_mask_fill=has_fill)
    steps, messages = train.steps_of(transform), list[str]()
    unconverted = list(train.unconverted)
    options: dict[str, Any] = {
        name: train.options[name] for name in ("dtype", "classes") if name in train.options
    }
    if evaluation is not None:
        test = Context.before(
            evaluation, overrides_mask_fill=has_fill, evaluating=True, mask_fills=train.mask_fills
        )
        steps, options["eval_steps"] = _with_evaluation(steps, test.steps_of(evaluation), messages)
        unconverted += test.unconverted
    if unconverted and strict:
        raise ValueError(
            f"{_listed(unconverted)}. Without strict=True, such a transform is wrapped and still runs"
        )

    if targets is None and "targets" not in arguments:
        targets = declared_by(transform, messages) or (
            Segmentation() if "reads_mask" in train.options else None
        )
    options["targets"] = _as_in_the_original(targets, train)
    pipeline = Pipeline(
        steps, **options | {name: value for name, value in arguments.items() if name != "targets"}
    )
    if unconverted:
        messages.append(
            wrapping_message(unconverted, has_eval=evaluation is not None, has_targets=bool(targets))
        )
    if train.skippable:
        messages.append(
            f"{', '.join(train.skippable)} can skip its preprocessing, so that samples come out in other sizes or "
            "scales. The converted pipeline always preprocesses, and skips only the random steps"
        )
    if (
        "targets" not in arguments
        and (mirror := pipeline.route.program.mirroring_step)
        and _has_keypoints(targets)
    ):
        messages.append(
            f"{mirror} mirrors the keypoints, and as in the original, left and right don't trade places. If they "
            "have sides, give targets=ar.Keypoints(names, origin='center')"
        )
    return pipeline, messages


def wrapping_message(
    unconverted: Sequence[Unconverted], has_eval: bool = True, has_targets: bool = False
) -> str:
    message = f"{_listed(unconverted)}. Such a transform is wrapped: it still runs, at its own speed and on the CPU."
    if not has_eval and (random := [one.name for one in unconverted if not one.in_eval]):
        message += (
            f" Evaluation leaves out {', '.join(random)}, which may be random. To keep it there, give eval=."
        )
    if has_targets and (blind := [one.name for one in unconverted if one.gets_image_alone]):
        message += f" {', '.join(blind)} gets the image alone, so it must not move pixels."
    return message


def _listed(unconverted: Sequence[Unconverted]) -> str:
    return "; ".join(dict.fromkeys(f"{one.name} has no native form ({one.reason})" for one in unconverted))


def _with_evaluation(
    steps: list[Step], given: list[Step], messages: list[str]
) -> tuple[list[Step], tuple[Step, ...]]:
    eval_steps = eval_forms(given)
    if random := [step for step in given if step.for_eval() != step]:
        messages.append(
            f"eval= has random steps, and evaluation never draws. They are left out, or crop the center: {random}"
        )
    lacking = [step for step in steps if step.traits.unconditional and step not in eval_steps]
    if lacking:
        messages.append(
            f"eval= lacks {lacking[0]!r}, so evaluation sees other inputs than training, as in the original"
        )
    # A hand-built pipeline is refused for that, unless the step is inside another.
    return [Always((step,)) if step in lacking else step for step in steps], eval_steps


def _each_of(targets: Any) -> list[Any]:
    return list(targets.values()) if isinstance(targets, Mapping) else [targets]


def _has_keypoints(targets: Any) -> bool:
    return any(isinstance(one, Keypoints) for one in _each_of(targets))


def _as_in_the_original(targets: Any, context: Context) -> Any:
    """With the original's fill for masks, and its least size for boxes."""
    if isinstance(targets, Mapping):
        return {key: _as_in_the_original(one, context) for key, one in targets.items()}
    if isinstance(targets, Segmentation) and targets.fill is None:
        return dataclasses.replace(targets, fill=int(next(iter(context.mask_fills), 0)))
    if isinstance(targets, Objects):
        least = context.options.get("sanitizes", {})
        return dataclasses.replace(targets, **{name: value for name, value in least.items() if value > 1})
    return targets
