"""What separating by an ideal mask does for detection: an upper bound on what AudioSep can.

python -m benchmarks.separation AUDIO [--embedder MODEL] [--seed N]
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.separation_scene import BACKGROUNDS, IdealMask, make_scene, write_scene
from oddear.arrays import Bools, Floats
from oddear.detect.settings import DetectSettings
from oddear.embed.settings import EmbedSettings
from oddear.pipeline.events import Event
from oddear.pipeline.files import Observer
from oddear.pipeline.listener import Listener
from oddear.pipeline.models import load_models
from oddear.pipeline.scan import scan_files
from oddear.pipeline.settings import HealthSettings, SeparateSettings, TrackSettings
from oddear.pipeline.tracks import settings_for

DETECT, SHARES = DetectSettings(), TrackSettings()


def scan(listener: Listener, files: list[Path], *, online: bool) -> list[Event]:
    return list(scan_files(listener, files, [], DETECT, SHARES, Observer(), online=online))


def rarity(event: Event) -> float:
    """In proportion to the lowest --false-alarm-rate that would flag it."""
    return min(
        (verdict.tail_probability or 0) / settings_for(track, DETECT, SHARES).false_alarm_rate
        for track, verdict in event.tracks.items()
    )


def false_positives(rarities: Floats, wanted: Bools, normal: Bools, recall: float) -> int:
    """Normal clips that are flagged once this share of the wanted ones are."""
    threshold = np.quantile(rarities[wanted], recall, method="inverted_cdf")
    return int((rarities[normal] <= threshold).sum())


def at_equal_recall(kinds: np.ndarray, runs: list[list[Event]]) -> list[str]:
    rarities = [np.array([rarity(event) for event in events]) for events in runs]
    normal = kinds == "normal"
    return [
        " → ".join(str(false_positives(each, wanted, normal, recall)) for each in rarities)
        for wanted, recall in [(~normal, 0.5), (~normal, 0.8), (kinds == "target", 0.8)]
    ]


def with_defaults(kinds: np.ndarray, runs: list[list[Event]]) -> list[str]:
    scored = np.all([[event.score is not None for event in events] for events in runs], axis=0)
    odd = [np.array([any(v.odd for v in e.tracks.values()) for e in events]) for events in runs]
    return [
        " → ".join(str(each[among].sum()) for each in odd) + f" of {among.sum()}"
        for among in (scored & (kinds == kind) for kind in ("normal", "target", "residual"))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path)
    parser.add_argument("--embedder", default="texture")
    parser.add_argument("--seed", type=int, default=10)
    arguments = parser.parse_args()
    embed = EmbedSettings(embedder=arguments.embedder)
    plain = load_models(embed, HealthSettings(), SeparateSettings())
    print(
        "| Target | Backgrounds | False positives at 50 % recall | at 80 % | at 80 % of odd "
        "targets | Online: normal flagged | odd targets | speech |\n" + "| --- " * 8 + "|"
    )
    for sound in "eating", "gearbox":
        for backgrounds in BACKGROUNDS:
            clips = make_scene(arguments.audio, sound, backgrounds, arguments.seed)
            kinds = np.array([clip.kind for clip in clips])
            listeners = plain, replace(plain, separator=IdealMask(clips))
            with tempfile.TemporaryDirectory() as folder:
                files = write_scene(clips, Path(folder))
                together, online = (
                    [scan(listener, files, online=online) for listener in listeners]
                    for online in (False, True)
                )
            cells = at_equal_recall(kinds, together) + with_defaults(kinds, online)
            print(f"| {sound} | {backgrounds} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
