"""`augreg doctor`"""

import click

_SECONDS_PER_ROUTE = 3


@click.command("doctor")
def command() -> None:
    """Check this machine, and find the fastest loader settings.

    Prints the versions, the vector width and the devices. Then it checks each back end against the reference
    operations, and trains a small network from generated JPEGs by each route. It takes about a minute. The status is 1
    if anything is wrong. Put its output in a bug report.

    \b
    Examples:
      augreg doctor
    """
    from augreg.lab.doctor import examine

    if not examine(click.echo, _SECONDS_PER_ROUTE):
        raise SystemExit(1)
