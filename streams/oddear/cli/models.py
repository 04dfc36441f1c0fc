"""`oddear models`: what is in the cache, filling it ahead of time, and checking it."""

from collections.abc import Iterator
from pathlib import Path

import click

from oddear.cli.options import with_settings
from oddear.cli.output import printable, say
from oddear.embed.choose import chosen, is_cnn14, load_embedder
from oddear.embed.panns.load import converted_cnn14s, fetch_tag_names, folder_of
from oddear.embed.panns.probes import TOLERANCE
from oddear.embed.panns.published import CHECKPOINTS, TAG_NAMES
from oddear.embed.panns.verify import Finding, verify_cnn14
from oddear.embed.settings import EmbedSettings
from oddear.errors import OddearError
from oddear.pipeline.settings import SeparateSettings
from oddear.separate import choose as separators

_PUBLISHED = *CHECKPOINTS.values(), TAG_NAMES, separators.CHECKPOINT, separators.TOKENIZER

name_argument = click.argument("name", required=False)


@click.group()
def command() -> None:
    """Fetch, list and verify models."""


@command.command("list")
@with_settings(settings=EmbedSettings)
def list_models(settings: EmbedSettings) -> None:
    """Show the embedders, and what the cache holds."""
    _row("EMBEDDER", "STATE")
    for name, file in CHECKPOINTS.items():
        if folder_of(name, settings).exists():
            _row(name, "ready")
        elif file.path(settings).exists():
            _row(name, "downloaded, not yet converted")
        else:
            _row(name, f"not here yet: a download of {file.size / 1e6:.0f} MB at first use")
    _row("texture", "built in")
    _row("clap", f"{settings.clap_model}, loaded by transformers")

    entries = [("download", file.path(settings)) for file in _PUBLISHED]
    entries += converted_cnn14s(settings)
    entries += [(f"AudioSep for {q!r}", folder) for q, folder in separators.converted(settings)]
    entries.append(("Hugging Face models", settings.hub_dir))
    click.echo(f"\nIn {settings.cache_dir}:")
    found = [(what, path) for what, path in entries if path.exists()]
    for what, path in found:
        _row(f"{_megabytes(path):6.0f} MB", f"{path.relative_to(settings.cache_dir)}  ({what})")
    if not found:
        click.echo("nothing yet")


@command.command()
@name_argument
@with_settings(settings=EmbedSettings, separate=SeparateSettings)
def fetch(name: str | None, settings: EmbedSettings, separate: SeparateSettings) -> None:
    """Download and convert the embedder NAME (or --embedder), and AudioSep for --separate.

    A worker given the same settings and cache then starts with no network and no torch.
    """
    settings = _naming(name, settings)
    embedder = load_embedder(settings)
    if is_cnn14(chosen(settings)):
        fetch_tag_names(settings)
    say(f"{embedder.name} {embedder.version} is ready")
    if query := separate.separate:
        separators.load_separator(
            query, separate.separator, settings.cache_dir, settings.model_mirror
        )
        say(f"AudioSep for {query!r} is ready")


@command.command()
@name_argument
@with_settings(settings=EmbedSettings, separate=SeparateSettings)
def verify(name: str | None, settings: EmbedSettings, separate: SeparateSettings) -> None:
    """Check the downloads' hashes, the converted graphs against torch, and PANNs' tags.

    It checks the embedder NAME (or --embedder) and AudioSep for --separate, fetching them if need
    be. The exit status is 1 if a check fails.
    """
    failures = 0
    for finding in _findings(_naming(name, settings), separate):
        _row({True: "ok", False: "FAILED", None: "skipped"}[finding.passed], finding.text)
        failures += finding.passed is False
    if failures:
        raise OddearError(
            f"{failures} of the checks failed; a download or graph that you delete is made again"
        )


def _findings(settings: EmbedSettings, separate: SeparateSettings) -> Iterator[Finding]:
    for file in _PUBLISHED:
        if (path := file.path(settings)).exists():
            yield Finding(file.matches(path), f"{path} against its published SHA-256")
    if is_cnn14(choice := chosen(settings)):
        yield from verify_cnn14(choice, settings)
    else:
        embedder = load_embedder(settings)
        yield Finding(True, f"{embedder.name} {embedder.version} loads; it is not converted")
    if query := separate.separate:
        error = separators.verify_separator(query, separate.separator, settings)
        yield Finding(error <= TOLERANCE, f"AudioSep for {query!r} is {error:.1e} from torch")


def _naming(name: str | None, settings: EmbedSettings) -> EmbedSettings:
    return settings.model_copy(update={"embedder": name or settings.embedder})


def _megabytes(path: Path) -> float:
    files = (file for file in [path, *path.rglob("*")] if file.is_file())
    return sum(file.lstat().st_size for file in files) / 1e6


def _row(first: str, rest: str) -> None:
    click.echo(printable(f"{first:10} {rest}"))
