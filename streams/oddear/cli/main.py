"""The `oddear` command. It imports a subcommand only to run it, so that help is instant."""

import os
from importlib import import_module
from typing import Any

import click

from oddear.errors import OddearError

COMMANDS = {
    "demo": "Run a worker on an embedded broker, with a simulated fleet or your files.",
    "worker": "Run the service: audio in from Kafka, events and alerts out.",
    "send": "Send files, folders, standard input or a live source to Kafka.",
    "tail": "Follow events and alerts.",
    "scan": "Find the odd clips among files, with no broker.",
    "check": "List the faults heard in each file.",
    "embed": "Write a file's embeddings, one row per window.",
    "separate": "Write a file's target sound and its residual.",
    "evaluate": "Measure events against labels: AUC and Precision@K.",
    "review": "Serve the review site.",
    "baseline": "Inspect and steer what groups have learned.",
    "alerts": "Forward, test and mute alerts.",
    "models": "Fetch, list and verify models.",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # Before NumPy loads. Work is spread over cores by batch; BLAS threads would only spin.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        return import_module(f"oddear.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has left.
        except (OddearError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(
    cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="oddear")
def main() -> None:
    """Tells you which audio is wrong, when and why, with no labels."""
