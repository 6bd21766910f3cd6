"""The `augreg` command. Nothing here imports NumPy or torch, so that --help answers at once."""

import importlib
import io
import re
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

import augreg

COMMANDS = ("check", "preview", "audit", "tune", "train", "study", "demo", "doctor")


class Commands(click.Group):
    """Finds each command in its module, and ends a user's mistake with a message and no traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f"augreg.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _plain_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # a pipe on Windows can't take every class name
        with _plain_errors(), _plain_warnings(), _clean_exit_on_terminate():
            return super().invoke(ctx)


class _Mistake(click.ClickException):
    exit_code = 2  # as for click's usage errors; 1 is left for a check that ran and failed


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (click.exceptions.NoArgsIsHelpError, BrokenPipeError):
        raise
    except click.UsageError as error:
        hint = f" See '{error.ctx.command_path} --help'." if error.ctx else ""
        raise _Mistake(" ".join(error.format_message().split()) + hint) from error
    except (ValueError, TypeError, OSError, ImportError) as error:
        raise _Mistake(_message(error)) from error
    except (MemoryError, RuntimeError) as error:
        # torch has a class for it on a GPU, but only a message on the CPU.
        if isinstance(error, RuntimeError) and not re.search(
            "out of memory|can't allocate memory", str(error)
        ):
            raise
        raise _Mistake("out of memory. Use fewer or smaller images, or a smaller batch.") from error
    except KeyboardInterrupt:
        click.echo("\nInterrupted.", err=True)
        sys.exit(128 + signal.SIGINT)


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"{error.filename}: {error.strerror}"
    text = str(error).strip()
    # torch raises a worker's error again with the worker's traceback in front of the message.
    return text.splitlines()[-1].split(": ", 1)[-1] if "\nOriginal Traceback" in text else text


@contextmanager
def _plain_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")  # about metadata, and they name no file
        warnings.filterwarnings("default", category=UserWarning, module=r"augreg\.")
        warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
        yield


@contextmanager
def _clean_exit_on_terminate() -> Iterator[None]:
    """Unwind on `kill` as on Ctrl-C, which removes temporary files and stops workers."""
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(augreg.__version__, prog_name="augreg", message="%(prog)s %(version)s")
def main() -> None:
    """Image augmentation that keeps labels true, and shows whether it helped.

    \b
    Examples:
      augreg check my-images/
      augreg preview --out grid.png
      augreg audit my-images/ --out audit/
      augreg tune my-images/ --out tuned/
    """
