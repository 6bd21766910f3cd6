"""Arguments and options that mean the same in every command. Each is a decorator."""

from pathlib import Path

import click

DATA_HELP = (
    "DATA is a folder with one subfolder per class (or with train/ and test/ or val/ above those), a .csv "
    "file with the columns image and label, or an .npz file with x_train and y_train. Left out, it is the "
    "bundled handwritten digits."
)


class UserPath(click.Path):
    """A path in which ~ works even where the shell leaves it alone, as in --out=~/runs."""

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        return Path(str(super().convert(Path(str(value)).expanduser(), param, ctx)))


data = click.argument("data", required=False, type=UserPath(exists=True))
config = click.option(
    "--config", type=UserPath(exists=True, dir_okay=False), metavar="FILE", help="A YAML config file."
)
out = click.option(
    "--out", required=True, type=UserPath(file_okay=False), metavar="DIR", help="The folder for the results."
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace earlier results at --out.")
skip_broken = click.option("--skip-broken", is_flag=True, help="Leave out image files that can't be read.")
seed = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), metavar="N", help="The seed of every random choice."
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
