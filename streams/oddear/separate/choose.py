"""Turns the `separate` and `separator` settings into a separator, converting it on first use."""

import hashlib
import sys
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from oddear.embed.cache import cached, sha256_of
from oddear.embed.download import Published, download
from oddear.embed.isolated import require, run_isolated
from oddear.embed.settings import ModelSettings
from oddear.errors import ModelUnavailableError, OddearError
from oddear.separate.audiosep import AudioSep
from oddear.separate.separator import Separator

CHECKPOINT = Published(
    "audiosep_base_4M_steps.ckpt",
    "https://huggingface.co/spaces/Audio-AGI/AudioSep/resolve/main/checkpoint/"
    "audiosep_base_4M_steps.ckpt",
    1_264_844_076,
    "f8cda01bfd0ebd141eef45d41db7a3ada23a56568465840d3cff04b8010ce82c",
)
TOKENIZER = Published(
    "roberta-base-tokenizer.json",
    "https://huggingface.co/FacebookAI/roberta-base/resolve/main/tokenizer.json",
    1_355_863,
    "847bbeab6174d66a88898f729d52fa8d355fafe1bea101cf960dd404581df70e",
)
MOST_QUERY_BYTES = 500  # So that it always fits the text model's 512 tokens.

_GRAPH_FORMAT = 1
_GRAPH = "audiosep.onnx"


def load_separator(
    query: str, checkpoint: Path | None, cache_dir: Path, mirror: str | None = None
) -> Separator:
    """With no `checkpoint`, the official one. Once converted, it needs no torch and no download."""
    conversion = _plan(query, checkpoint, ModelSettings(cache_dir=cache_dir, model_mirror=mirror))
    return AudioSep(conversion.graph(), conversion.query, conversion.version)


def verify_separator(query: str, checkpoint: Path | None, settings: ModelSettings) -> float:
    """Checks the downloads' hashes and the cached graph against torch; gives the graph's error."""
    conversion = _plan(query, checkpoint, settings)
    graph = conversion.graph()
    try:
        return conversion.run("verify", graph)
    except ModelUnavailableError:
        raise
    except OddearError as error:
        raise OddearError(f"{error}; delete {graph.parent} to have it converted again") from error


def converted(settings: ModelSettings) -> list[tuple[str, Path]]:
    """The query and folder of each graph in the cache."""
    found = settings.cache_dir.glob(f"graphs/audiosep-{_GRAPH_FORMAT}-*/query.txt")
    return sorted((path.read_text(encoding="utf-8"), path.parent) for path in found)


@dataclass(frozen=True)
class _Conversion:
    query: str
    checkpoint: Path | None
    version: str
    settings: ModelSettings

    def graph(self) -> Path:
        digest = hashlib.sha256(self.query.encode()).hexdigest()[:16]
        name = f"audiosep-{_GRAPH_FORMAT}-{self.version}-{digest}"
        return cached(self.settings.cache_dir / "graphs" / name, self._build) / _GRAPH

    def run(self, function: str, graph: Path) -> float:
        require("separate", "torch", "onnx", "transformers")
        checkpoint = self.checkpoint or _official(self.settings)
        arguments = checkpoint, _tokenizer(self.settings), self.query, graph
        return float(run_isolated(f"oddear.separate.convert:{function}", *arguments))

    def _build(self, folder: Path) -> None:
        print(f"Preparing AudioSep for {self.query!r}; this is done once.", file=sys.stderr)
        folder.mkdir()
        (folder / "query.txt").write_text(self.query, encoding="utf-8")
        self.run("convert", folder / _GRAPH)


def _plan(query: str, checkpoint: Path | None, settings: ModelSettings) -> _Conversion:
    # Spaces change the tokens, and nobody means them to.
    query = unicodedata.normalize("NFC", " ".join(query.split()))
    try:
        size = len(query.encode())
    except UnicodeError:
        raise OddearError("--separate is not text in UTF-8") from None
    if not 0 < size <= MOST_QUERY_BYTES:
        raise OddearError(
            f'--separate takes 1 to {MOST_QUERY_BYTES} bytes of text, such as "a dog eating", '
            f"not {size}"
        )
    if checkpoint and not (checkpoint := checkpoint.expanduser()).is_file():
        raise OddearError(f"--separator: there is no file {checkpoint}")
    digest = sha256_of(checkpoint) if checkpoint else CHECKPOINT.sha256
    return _Conversion(query, checkpoint, digest[:16], settings)


def _official(settings: ModelSettings) -> Path:
    try:
        return download(CHECKPOINT, settings)
    except ModelUnavailableError as error:
        raise ModelUnavailableError(
            f"{error}. Name a copy with --separator FILE, or a server with --model-mirror URL."
        ) from error


def _tokenizer(settings: ModelSettings) -> Path:
    """A copy that transformers has already fetched is as good, once its hash agrees."""
    from huggingface_hub import try_to_load_from_cache

    copy = try_to_load_from_cache("FacebookAI/roberta-base", "tokenizer.json")
    if isinstance(copy, str) and TOKENIZER.matches(Path(copy)):
        return Path(copy)
    try:
        return download(TOKENIZER, settings)
    except ModelUnavailableError as error:
        raise ModelUnavailableError(
            f"{error}. Save {TOKENIZER.url} as {TOKENIZER.path(settings)}, or name a server "
            "with --model-mirror URL."
        ) from error
