"""`oddear separate`: a file's target sound and its residual, as two WAV files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import click
import numpy as np

from oddear.arrays import Floats
from oddear.audio.decode import Audio, open_audio
from oddear.cli.options import with_settings
from oddear.cli.output import printable, progress, say
from oddear.embed.settings import ModelSettings
from oddear.errors import BadAudioError, OddearError
from oddear.pipeline.settings import SeparateSettings
from oddear.separate.choose import load_separator
from oddear.separate.separator import Separator
from oddear.separate.stream import split


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "-o",
    "--output",
    default=".",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to write in.  [default: the current one]",
)
@click.option("--overwrite", is_flag=True, help="Replace tracks that are already there.")
@with_settings(chosen=SeparateSettings, models=ModelSettings)
def command(
    file: Path, output: Path, overwrite: bool, chosen: SeparateSettings, models: ModelSettings
) -> None:
    """Write the sound that --separate describes to NAME.target.wav, and the rest to
    NAME.residual.wav. They add up to FILE, at its rate and with its channels."""
    if not chosen.separate:
        raise click.UsageError('describe the target sound, as in --separate "a dog eating"')
    paths = [output / f"{file.stem}.{track}.wav" for track in ("target", "residual")]
    for path in paths:
        if path.exists() and not overwrite:
            raise OddearError(f"{path} exists; --overwrite replaces it")
    try:
        with open_audio(file) as audio:
            output.mkdir(parents=True, exist_ok=True)
            separator = load_separator(
                chosen.separate, chosen.separator, models.cache_dir, models.model_mirror
            )
            _write_tracks(separator, audio, *paths)
    except BadAudioError as error:
        raise OddearError(f"{file}: {error}") from error
    if audio.cut_short:
        say(f"{file} is cut short or damaged; the tracks hold what could be read")
    for path in paths:
        click.echo(printable(str(path)))


def _write_tracks(separator: Separator, audio: Audio, target: Path, residual: Path) -> None:
    frames = 0
    with (
        _wav(target, audio) as write_target,
        _wav(residual, audio) as write_residual,
        progress("Separating") as show,
    ):
        for wanted, rest in split(separator, audio.blocks(), audio.rate):
            write_target(wanted)
            write_residual(rest)
            frames += len(rest)
            if audio.duration_seconds:
                show(min(frames / audio.rate / audio.duration_seconds, 1))


@contextmanager
def _wav(path: Path, like: Audio) -> Iterator[Callable[[Floats], None]]:
    """Float samples, since a track may pass full scale. The file appears only once it is whole."""
    layout = f"{like.channels}c"
    with TemporaryDirectory(prefix=".oddear-", dir=path.parent) as folder:
        partial = Path(folder, "partial")
        # RF64 takes over past WAV's limit of 4 GB.
        with partial.open("wb") as file, av.open(file, "w", "wav", {"rf64": "auto"}) as container:
            stream = container.add_stream("pcm_f32le", like.rate, layout=layout)

            def write(samples: Floats) -> None:
                packed = np.ascontiguousarray(samples, np.float32).reshape(1, -1)
                frame = av.AudioFrame.from_ndarray(packed, "flt", layout)
                frame.rate = like.rate
                container.mux(stream.encode(frame))

            yield write
        partial.replace(path)
