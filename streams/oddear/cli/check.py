"""`oddear check`"""

from pathlib import Path

import click

from oddear.cli.options import with_settings
from oddear.cli.output import format_option, printable, reading, write, write_json
from oddear.health.head import Health
from oddear.pipeline.check import check_files
from oddear.pipeline.files import audio_files
from oddear.pipeline.settings import HealthSettings


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@format_option
@with_settings(health=HealthSettings)
def command(paths: tuple[Path, ...], output_format: str, health: HealthSettings) -> None:
    """List every fault heard in each file, or in the audio files of each folder.

    The exit status is 0 whatever is found, and 1 if a file could not be read.
    """
    files = audio_files(paths)
    width = min(max(len(str(file)) for file in files), 60)
    with reading("checking") as observer:
        for checkup in check_files(Health(health.health_model), files, observer):
            if output_format == "jsonl":
                write_json(checkup)
                continue
            line = f"{checkup.file:{width}}  {', '.join(checkup.faults) or 'ok'}"
            if checkup.reasons:
                more = "; ..." if len(checkup.reasons) > 6 else ""
                line += f"  ({'; '.join(checkup.reasons[:6])}{more})"
            write(click.style(printable(line), fg="red" if checkup.faults else None))
