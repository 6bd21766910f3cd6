"""The arms of a study whose file names none."""

from __future__ import annotations

import re
from dataclasses import replace

from augreg.guard import Guard
from augreg.lab.studies.design import Candidate, Design
from augreg.lab.training import defaults
from augreg.steps import Rotate


def with_default_arms(design: Design, look: defaults.Appearance, classes: list[str]) -> Design:
    """Each regularizer alone and all together, beside the file's own recipe if it has one."""
    plain = defaults.baseline(design.recipes[0])
    recipes = {
        "none": plain,
        "weight_decay": defaults.with_weight_decay(plain),
        "augment": defaults.with_geometry(plain, look),
        "noise": defaults.with_noise(plain, look),
        "smoothing": defaults.with_smoothing(plain),
        "all": defaults.with_everything(plain, look),
    }
    options = design.options
    six, nine = (_digit_class(digit, classes) for digit in "69")
    if six and nine:
        recipes["half_turn"] = plain.with_steps([Rotate((180, 180), p=0.5)])
        recipes["half_turn_guarded"] = recipes["half_turn"].with_pipeline(guard=Guard([six, nine]))
        options = replace(options, confusions=tuple(dict.fromkeys([*options.confusions, (six, nine)])))
    arms = {name: [Candidate(recipe)] for name, recipe in recipes.items()}
    if design.recipes != [plain]:
        arms |= design.arms
    return replace(design, arms=arms, options=options, open_ended=False)


def _digit_class(digit: str, classes: list[str]) -> str | None:
    """torchvision names its digits as in "6 - six"."""
    return next((name for name in classes if re.fullmatch(rf"{digit}( - \w+)?", name)), None)
