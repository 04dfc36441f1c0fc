"""One run's events, and which of them a row of labels speaks of."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from oddear.errors import OddearError
from oddear.evaluate.lines import read_lines
from oddear.evaluate.sheet import Row

type Name = tuple[str, ...]
"""A path's parts, last first."""


class _Line(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    id: str
    device: str
    clip: str | None = None
    part: int = 0
    file: str | None = None
    anomalous: bool
    score: float | None


@dataclass(frozen=True, slots=True)
class Judged:
    id: str
    device: str
    name: str
    """Its file, or else its clip."""
    part: int
    score: float | None = None
    flagged: bool = False


@dataclass(frozen=True)
class Match:
    events: frozenset[Judged]
    depth: int = 0
    """How many parts of the row's path agree with the file's."""
    elsewhere: bool = False
    """The two paths name different folders."""


def _parts(path: str) -> Name:
    parts = unicodedata.normalize("NFC", path).replace("\\", "/").split("/")
    return tuple(part.strip() for part in reversed(parts) if part not in ("", "."))


def _spellings(name: Name, *, of_file: bool) -> list[Name]:
    """As written; in any case; with no extension; and as the number a spreadsheet would make."""
    folded = tuple(part.casefold() for part in name)
    stem = (folded[0].rpartition(".")[0] or folded[0]) if of_file else folded[0]
    number = stem.lstrip("0") if stem.isdigit() else stem
    return [name, folded, (stem, *folded[1:]), (number, *folded[1:])]


class Run:
    def __init__(self, title: str, events: Iterable[Judged]) -> None:
        """An event that was delivered twice counts once."""
        self.title = title
        self._by_id = {event.id: event for event in events}
        self._clips: dict[tuple[str, str], list[Judged]] = defaultdict(list)
        for event in self._by_id.values():
            self._clips[event.device, event.name].append(event)
        self._endings: dict[tuple[int, Name], list[tuple[str, str]]] = defaultdict(list)
        for device, name in self._clips:
            for kind, parts in enumerate(_spellings(_parts(name) or ("",), of_file=True)):
                for depth in range(len(parts)):
                    self._endings[kind, parts[: depth + 1]].append((device, name))

    def __len__(self) -> int:
        return len(self._by_id)

    @property
    def example(self) -> str:
        return next(iter(self._by_id.values())).name

    def find(self, row: Row) -> Match | None:
        """By event id, else by the longest ending that the row's path shares with a file's."""
        keys = row.keys
        # The review site's export puts a quote before whatever could be taken for a formula.
        if event := self._by_id.get(keys.get("id", "").removeprefix("'")):
            return Match(frozenset([event]))
        written = next((keys[key] for key in ("file", "clip", "name", "id") if key in keys), "")
        for text in dict.fromkeys([written, written.removeprefix("'")]):
            if (name := _parts(text)) and (match := self._find_name(name, row)):
                return match
        return None

    def _find_name(self, name: Name, row: Row) -> Match | None:
        spellings = _spellings(name, of_file=False)
        for depth in range(len(name), 0, -1):
            for kind, parts in enumerate(spellings):
                if clips := self._endings.get((kind, parts[:depth])):
                    return self._choose(clips, row, depth, len(name))
        return None

    def _choose(self, clips: list[tuple[str, str]], row: Row, depth: int, length: int) -> Match:
        if len(clips) > 1 and (device := row.keys.get("device", "").removeprefix("'")):
            clips = [clip for clip in clips if device in (clip[0], *_parts(clip[0])[:1])] or clips
        if len(clips) > 1:
            fits = " and ".join(f"{name} of {device}" for device, name in clips[:2])
            raise OddearError(
                f"line {row.line} of the labels fits {len(clips)} clips in {self.title}, such as "
                f"{fits}; write its folder too, or add a `device` column"
            )
        events = self._clips[clips[0]]
        part = row.keys.get("part")
        chosen = [event for event in events if str(event.part) == part] or events
        return Match(frozenset(chosen), depth, depth < min(length, len(_parts(clips[0][1]))))


def read_run(path: Path) -> Run:
    events = [
        Judged(
            line.id,
            line.device,
            line.file or line.clip or line.id,
            line.part,
            line.score,
            line.anomalous,
        )
        for line in read_lines(path, _Line)
    ]
    if not events:
        raise OddearError(f"{path} holds no events")
    return Run(str(path), events)
