"""`mongezium try`."""

import sys
from pathlib import Path
from typing import Annotated

import typer


def try_pipeline(
    file: Annotated[Path, typer.Argument(help="A list of stages, a registry or an application file.")],
    sample: Annotated[
        Path | None, typer.Argument(help="One JSON object, an array of them, or one a line. By default, stdin.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The mapping or part, if several have a pipeline.")] = None,
    url: Annotated[str | None, typer.Option(help="MongoDB. By default the registry's, else MONGODB_URI.")] = None,
    side_effects: Annotated[
        bool, typer.Option("--side-effects", help="Let stages write to collections and call other services.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Run a pipeline on sample JSON and print the result, with no Kafka. Exits 1 if a message is rejected."""
    # Imported late, so that no other command pays for the stages.
    from mongezium.cli import trial
    from mongezium.cli.views import trial_view
    from mongezium.logs import configure_logs

    configure_logs()
    chosen = trial.choose(file, name, url, side_effects)
    try:
        text = sample.read_bytes() if sample and sample != Path("-") else sys.stdin.buffer.read()
    except OSError as error:
        raise typer.BadParameter(f"The sample cannot be read: {error.strerror}. Check its path.") from None
    if not (records := trial.sample_records(text)):
        raise typer.BadParameter("The sample is empty. Give it at least one JSON object.")
    outcome = trial.run(chosen, records)
    print(trial_view.as_json(outcome) if as_json else trial_view.as_text(outcome, len(records)))
    raise typer.Exit(1 if outcome.rejected else 0)
