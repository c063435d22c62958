"""`mongezium demo`."""

from typing import Annotated

import typer

from mongezium.cli.views.terminal import interrupt_on_signals


def demo(
    keep: Annotated[bool, typer.Option("--keep", help="Stay up afterwards, and print the addresses.")] = False,
) -> None:
    """Stream a small shop through a throwaway MongoDB and Kafka, kill the worker, and check the topic."""
    interrupt_on_signals()
    try:
        from mongezium.cli.tour import run_tour

        passed = run_tour(keep)
    except KeyboardInterrupt:
        typer.echo("\nInterrupted. Everything is stopped and deleted.", err=True)
        raise typer.Exit(130) from None
    raise typer.Exit(0 if passed else 1)
