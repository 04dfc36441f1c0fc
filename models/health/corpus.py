"""Which recordings the head may learn from, and which are kept for measuring it."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from oddear.arrays import Floats

_FREE_LICENCES = ("CC0", "CC-BY")
_SPEAKERS = 80
_AMBIENT = {
    "birds": "kvgarlic (https://freesound.org/people/kvgarlic/sounds/156826/), CC0",
    "boat": "Falcet (https://freesound.org/people/Falcet/sounds/439365/), CC0",
    "rain": "alex36917 (https://freesound.org/people/alex36917/sounds/524605/), CC BY",
    "storm": "Digifish music (https://freesound.org/people/digifishmusic/sounds/41739/), CC BY",
    "wind": "felix.blume (https://freesound.org/people/felix.blume/sounds/217506/), CC0",
}


@dataclass(frozen=True)
class Recording:
    path: Path
    credit: str

    def read(self) -> tuple[Floats, int]:
        """The first channel, without any offset of its own."""
        samples, rate = soundfile.read(self.path, dtype="float32", always_2d=True)
        first = np.ascontiguousarray(samples[:, 0])
        return (first - first.mean() if abs(first.mean()) > 0.002 else first), rate


def training_recordings(folder: Path) -> list[Recording]:
    """The CC0 and CC BY part of the reference corpus, or everything in any other folder."""
    table = folder / "esc50" / "clips.csv"
    if not table.exists():
        paths = (p for p in folder.rglob("*") if p.suffix.lower() in (".wav", ".flac", ".ogg"))
        return [Recording(path, str(path.relative_to(folder))) for path in sorted(paths)]
    with table.open(encoding="utf-8") as lines:
        clips = [
            Recording(table.parent / row["file"], f"{row['credit']}, {row['licence']}")
            for row in csv.DictReader(lines)
            if row["licence"] in _FREE_LICENCES and row["fold"] in ("1", "2", "3")
        ]
    speech = sorted((folder / "speech").glob("*.flac"))[:_SPEAKERS]
    return [
        *clips,
        *(Recording(path, "LibriSpeech (Panayotov et al. 2015), CC BY 4.0") for path in speech),
        *(
            Recording(folder / "ambient" / f"{name}.ogg", f"{name} by {by}; edited by Porrumentzio")
            for name, by in _AMBIENT.items()
        ),
    ]


def held_out(folder: Path) -> dict[str, list[Path]]:
    """The recordings of the reference corpus that training never reads, by kind."""
    heard = {recording.path for recording in training_recordings(folder)}
    patterns = {
        "ESC-50 fold 4": "esc50/*/4-*.ogg",
        "speech": "speech/*.flac",
        "machine": "machine/*.flac",
        "gearbox": "gear/normal/*.flac",
        "ambient": "ambient/*.ogg",
    }
    return {kind: sorted(set(folder.glob(found)) - heard) for kind, found in patterns.items()}
