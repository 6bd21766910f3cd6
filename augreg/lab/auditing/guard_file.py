"""guard.yaml, with comments for the person who will read and edit it."""

import math

import yaml

from augreg.io import config
from augreg.lab.auditing import wording
from augreg.lab.auditing.results import Results
from augreg.lab.auditing.views import POSE_VIEWS

_PREAMBLE = """\
# Written by `augreg audit`. Check each swap against the pictures in report.html, and edit freely.
# Load it with ar.Guard.load("guard.yaml"). A listed class stays within max_angle degrees of upright,
# or of a pose that keeps its label. Classes that are not listed are free.
# "Keeps" means only that the class is still recognized, as a mirrored word is. Delete those you doubt.
"""


def guard_text(audit: Results) -> str:
    table, findings = audit.guard_table, {found.name: found for found in audit.findings}
    lines = (
        []
        if audit.conclusive
        else ["# INCONCLUSIVE: too few classes could be judged, so swaps may be missing."]
    )
    lines += [
        f"version: {config.VERSION}",
        f"max_angle: {audit.guard.max_angle:g}",
        "relabel: false  # true also allows the swaps, and gives those samples the other label",
        "classes:" if table else "classes: {}",
    ]
    for name, poses in table.items():
        lines.append(f"  {_quoted(name)}:")
        for pose, result in poses.items():
            finding = findings[name].views[POSE_VIEWS[pose]]
            why = (
                f"keeps: recognized in {finding.recognized}"
                if result == name
                else f"swaps: in {finding.taken}"
            )
            lines.append(f"    {pose}: {_quoted(result)}  # {why}")
    if left := [_quoted(found.name) for found in audit.findings if not found.judged]:
        lines.append(f"# Not judged: {wording.listed(left)}")
    return _PREAMBLE + "\n".join(lines) + "\n"


def _quoted(name: str) -> str:
    """A double-quoted YAML string on one line, which stays text whatever the name."""
    return yaml.safe_dump(name, default_style='"', allow_unicode=True, width=math.inf).strip()
