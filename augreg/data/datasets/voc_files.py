"""One XML file of Pascal VOC's format."""

import math
import unicodedata
from typing import NamedTuple
from xml.etree.ElementTree import Element

from augreg.core.checks import show
from augreg.data.datasets import frames
from augreg.data.datasets.frames import Size
from augreg.io import xml_text

_SIDES = ("xmin", "ymin", "xmax", "ymax")


def composed(name: str) -> str:
    """macOS spells an accented letter with two code points, and other systems with one."""
    return unicodedata.normalize("NFC", name)


class VocObject(NamedTuple):
    name: str
    box: list[float]  # as written
    difficult: int
    polygon: list[float]  # Roboflow's addition


class VocFile(NamedTuple):
    size: Size | None
    objects: list[VocObject]
    errors: list[str]  # of the objects that are left out, or of the whole file
    readable: bool = True


def read(path: str) -> VocFile:
    try:
        root = xml_text.parse(path)
        if root.tag != "annotation":
            raise ValueError(f"{path} is no VOC file: it starts with <{root.tag}>, and not with <annotation>")
    except (OSError, ValueError) as error:
        return VocFile(None, [], [str(error)], readable=False)
    objects, errors = [], []
    for number, element in enumerate(root.findall("object"), 1):
        try:
            objects.append(_object(element))
        except ValueError as error:
            errors.append(f"{path}, object {number}: {error}")
    try:
        size = int(_number(root, "size/height")), int(_number(root, "size/width"))
    except ValueError:
        size = 0, 0
    return VocFile(size if min(size) > 0 else None, objects, errors)  # labelImg sometimes writes 0


def _object(element: Element) -> VocObject:
    """Its own box, and not those of its parts, such as a person's head."""
    if not (name := composed((element.findtext("name") or "").strip())):
        raise ValueError("it has no <name>")
    outline = element.find("polygon")
    corners = () if outline is None else (one for one in outline.iter() if one.tag[0] in "xy")
    polygon = [_number(one, ".") for one in corners]
    if len(polygon) % 2:
        raise ValueError("its polygon has an odd number of coordinates")
    if (bounds := element.find("bndbox")) is not None:
        box = [_number(bounds, side) for side in _SIDES]
    elif polygon:
        box = [min(polygon[::2]), min(polygon[1::2]), max(polygon[::2]), max(polygon[1::2])]
    else:
        raise ValueError("it has no <bndbox>")
    # A box that was dragged from its lower right corner is saved that way by some tools.
    box = [min(box[::2]), min(box[1::2]), max(box[::2]), max(box[1::2])]
    for attribute in (
        element.findall("attributes/attribute") if element.find("attributes") is not None else ()
    ):
        if attribute.findtext("name") == "rotation":
            box = frames.around_rotated(box, _number(attribute, "value"))
    difficult = (element.findtext("difficult") or "").strip().lower() in ("1", "1.0", "true")
    return VocObject(name, box, int(difficult), polygon)


def _number(element: Element, path: str) -> float:
    text = element.findtext(path)
    try:
        if math.isfinite(value := float(text or "")):
            return value
    except ValueError:
        pass
    raise ValueError(f"<{element.tag if path == '.' else path}> must be a number, not {show(text)}")
