"""`oddear embed`: a file's raw vectors, one row per window."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from oddear.arrays import Floats
from oddear.audio.cut import windows_of
from oddear.audio.decode import Audio, open_audio
from oddear.cli.options import with_settings
from oddear.cli.output import progress, say
from oddear.embed.choose import load_embedder
from oddear.embed.settings import EmbedSettings
from oddear.errors import BadAudioError, OddearError

_BATCH = 32


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The .npy file to write.",
)
@with_settings(settings=EmbedSettings)
def command(file: Path, output: Path, settings: EmbedSettings) -> None:
    """Write FILE's embeddings as a float32 array, one row per window.

    Windows are cut as a worker cuts them: one each hop, and a last one that ends with the file.
    """
    if output.suffix.lower() != ".npy":
        raise OddearError(f"--output must end in .npy, and {output} does not")
    if not output.parent.is_dir():
        raise OddearError(f"--output: there is no folder {output.parent}")
    try:
        with open_audio(file) as audio:
            batches = list(_embed(audio, settings))
        if not batches:
            raise BadAudioError("it holds no audio")
    except BadAudioError as error:
        raise OddearError(f"{file}: {error}") from error
    if audio.cut_short:
        say(f"{file} is damaged or cut short; only the audio that could be read was embedded")
    vectors = np.concatenate(batches, dtype=np.float32)
    with TemporaryDirectory(dir=output.parent) as folder:
        np.save(partial := Path(folder, "vectors.npy"), vectors)
        partial.replace(output)
    say(f"Wrote {len(vectors)} windows of {vectors.shape[1]} dimensions to {output}")


def _embed(audio: Audio, settings: EmbedSettings) -> Iterator[Floats]:
    embedder, done_seconds = load_embedder(settings), 0.0
    windows = windows_of(
        audio.blocks(), audio.rate, settings.window_seconds, settings.hop_seconds, embedder.rate
    )
    with progress("Embedding") as show:
        while batch := list(islice(windows, _BATCH)):
            yield embedder.embed(np.stack(batch)).vectors
            done_seconds += len(batch) * settings.hop_seconds
            if audio.duration_seconds:
                show(min(1, done_seconds / audio.duration_seconds))
