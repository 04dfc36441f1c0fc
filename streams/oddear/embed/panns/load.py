"""Finds CNN14 in the cache, downloading and converting it at first use."""

import sys
from pathlib import Path

from oddear.embed.cache import cached, sha256_of
from oddear.embed.download import download
from oddear.embed.isolated import require, run_isolated
from oddear.embed.panns.cnn14 import Cnn14
from oddear.embed.panns.published import CHECKPOINTS, TAG_NAMES, local_copy, tag_names
from oddear.embed.settings import EmbedSettings, ModelSettings
from oddear.errors import ModelUnavailableError
from oddear.runtime import has_gpu

_FORMAT = 3
"""Raise this when conversion writes anything different, so that caches are made anew."""


def load_cnn14(choice: str, settings: EmbedSettings) -> Cnn14:
    """`choice` names a published checkpoint or is the path of one. A path needs no network."""

    def convert(folder: Path) -> None:
        require("panns", "torch", "onnx")
        checkpoint = checkpoint_of(choice, settings)
        if choice in CHECKPOINTS:
            fetch_tag_names(settings)
        elif not tag_names(settings):
            print(f"`oddear models fetch {choice}` adds AudioSet's tags.", file=sys.stderr)
        print(f"Converting {checkpoint.name}; this happens once.", file=sys.stderr)
        arguments = checkpoint, folder, settings.window_seconds, has_gpu()
        run_isolated("oddear.embed.panns.convert:convert", *arguments)

    return Cnn14(cached(folder_of(choice, settings), convert), tag_names(settings))


def folder_of(choice: str, settings: EmbedSettings) -> Path:
    sha256 = CHECKPOINTS[choice].sha256 if choice in CHECKPOINTS else sha256_of(Path(choice))
    processor = "gpu" if has_gpu() else "cpu"
    name = f"cnn14-{sha256[:16]}-{settings.window_seconds:.15g}s-{processor}-v{_FORMAT}"
    return settings.cache_dir / "graphs" / name


def converted_cnn14s(settings: ModelSettings) -> list[tuple[str, Path]]:
    """What each CNN14 in the cache was converted from, and its folder."""
    names = {file.sha256[:16]: name for name, file in CHECKPOINTS.items()}
    folders = sorted(settings.cache_dir.glob("graphs/cnn14-*"))
    return [(names.get(each.name.split("-")[1], "your own CNN14"), each) for each in folders]


def checkpoint_of(choice: str, settings: ModelSettings) -> Path:
    if (file := CHECKPOINTS.get(choice)) is None:
        return Path(choice)
    try:
        return local_copy(file, settings) or download(file, settings)
    except ModelUnavailableError as error:
        raise ModelUnavailableError(
            f"{error}. Copy {file.url} to {file.path(settings)}, or name a --model-mirror"
        ) from error


def fetch_tag_names(settings: ModelSettings) -> None:
    try:
        if not local_copy(TAG_NAMES, settings):
            download(TAG_NAMES, settings)
    except ModelUnavailableError as error:
        print(
            f"Events will have no tags; `oddear models fetch` tries again: {error}", file=sys.stderr
        )
