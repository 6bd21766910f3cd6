"""Arguments and options that mean the same in every command. Each is a decorator."""

import ast
import os
from pathlib import Path

import click

from augreg.core.limits import SEEDS

DATA_HELP = (
    "DATA is a folder with one subfolder per class (or with train/ and test/ or val/ above those), a .csv "
    "file with the columns image and label, or an .npz file with x_train and y_train. Left out, it is the "
    "bundled handwritten digits."
)
ANY_DATA_HELP = (
    "DATA is a data set as it was exported: class folders, a .csv or .npz file, or images with annotations as COCO, "
    "YOLO, Pascal VOC or masks. Left out, it is the bundled handwritten digits."
)


class UserPath(click.Path):
    """A path in which ~ works even where the shell leaves it alone, as in --out=~/runs."""

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        return Path(str(super().convert(Path(str(value)).expanduser(), param, ctx)))


def is_first_rank() -> bool:
    """Under torchrun, only that process prints."""
    return os.environ.get("RANK", "0") == "0" or os.environ.get("WORLD_SIZE", "1") == "1"


def _name_and_value(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not (equals and name.isidentifier()):
        raise click.BadParameter(f"{text!r} must be NAME=VALUE, such as frame=upright")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value


data = click.argument("data", required=False, type=UserPath(exists=True))
format = click.option(
    "--format",
    type=click.Choice(["folders", "csv", "npz", "coco", "yolo", "yolo-obb", "voc", "masks"]),
    help="What DATA is, where it can be read in two ways.",
)
annotations = click.option(
    "--annotations",
    "--masks",
    type=UserPath(),
    metavar="PATH",
    help="Which of DATA's annotation files to read. For a folder of images: a COCO file, or a folder of masks, "
    "YOLO labels or VOC files.",
)
dataset_options = click.option(
    "--option",
    multiple=True,
    metavar="NAME=VALUE",
    callback=lambda context, parameter, given: dict(map(_name_and_value, given)),
    help="An option of ar.open_dataset, such as frame=upright or 'mapping={255: 1}'.",
)
config = click.option(
    "--config", type=UserPath(exists=True, dir_okay=False), metavar="FILE", help="A YAML config file."
)
out = click.option(
    "--out", required=True, type=UserPath(file_okay=False), metavar="DIR", help="The folder for the results."
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace earlier results at --out.")
skip_broken = click.option(
    "--skip-broken", is_flag=True, help="Leave out broken image files and annotations."
)
seed = click.option(
    "--seed", type=click.IntRange(*SEEDS), metavar="N", help="The seed of every random choice."
)
steps = click.option("--steps", type=click.IntRange(1, 10**9), metavar="N", help="Training steps.")
train_size = click.option(
    "--train-size",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many images to train on. Validation images come from the rest.",
)
device = click.option(
    "--device", default="cpu", show_default=True, metavar="NAME", help="Where to train, such as cpu or cuda."
)
seeds = click.option(
    "--seeds", type=click.IntRange(1, 1000), metavar="N", help="Runs of each arm.  [default: 3]"
)
jobs = click.option(
    "--jobs", type=click.IntRange(1, 256), metavar="N", help="Runs side by side.  [default: one per core]"
)
model = click.option(
    "--model", metavar="NAME", help="cnn, mlp, or a pretrained timm:NAME, such as timm:resnet18.a1_in1k."
)
finetune = click.option(
    "--finetune",
    type=click.Choice(["head", "all"]),
    help="What to train of a pretrained model.  [default: head on a CPU, all on a GPU]",
)
