"""How well `scan` ranks labelled scenes: python -m benchmarks.ranking SCENE... [--embedder X]

A scene is a folder named KIND-SEED, of clips and a labels.csv with `file` and `anomalous`.
"""

import csv
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

import click
import numpy as np
from sklearn.metrics import roc_auc_score

import oddear
from oddear.evaluate.metrics import precision_at

DETECTORS = {"LOF alone": "lof", "clusters alone": "hdbscan", "whole": "score"}


@contextmanager
def texture_left_out() -> Iterator[None]:
    """The product always scores texture, so the model's view alone needs this surgery."""
    with (
        patch("oddear.detect.bank.facets", lambda vectors: []),
        patch("oddear.detect.scorer.BACKGROUND_FACET", 0),
        patch("oddear.detect.scorer._PROMINENCE_WEIGHT", 0),
    ):
        yield


def quality(scene: Path, embedder: str) -> dict[str, tuple[float, float]]:
    """AUC and Precision@K for each detector, where K is the scene's number of anomalies."""
    with (scene / "labels.csv").open(newline="") as sheet:
        labels = {row["file"]: row["anomalous"] == "1" for row in csv.DictReader(sheet)}
    events = {Path(str(event.file)).name: event for event in oddear.scan(scene, embedder=embedder)}
    truth, results = np.array(list(labels.values())), {}
    for detector, field in DETECTORS.items():
        scores = np.array([max(getattr(w, field) for w in events[name].windows) for name in labels])
        results[detector] = roc_auc_score(truth, scores), precision_at(truth.sum(), truth, scores)
    return results


@click.command(help=__doc__)
@click.argument("scenes", nargs=-1, required=True, type=click.Path(file_okay=False, path_type=Path))
@click.option("--embedder", default="texture")
@click.option("--without-texture", is_flag=True, help="Score the embedder's view alone.")
def main(scenes: tuple[Path, ...], embedder: str, without_texture: bool) -> None:
    if without_texture and embedder == "texture":
        raise click.UsageError("--without-texture needs another --embedder")
    kinds = defaultdict(list)
    with texture_left_out() if without_texture else nullcontext():
        for scene in scenes:
            kinds[scene.name.rsplit("-", 1)[0]].append(quality(scene, embedder))
    columns = {"mean": [result for results in kinds.values() for result in results], **kinds}
    print("| AUC / P@K |", " | ".join(columns), "|\n| --- |" + " --- |" * len(columns))
    for detector in DETECTORS:
        means = (np.mean([r[detector] for r in results], axis=0) for results in columns.values())
        print(f"| {detector} |", " | ".join(f"{auc:.3f} / {p:.2f}" for auc, p in means), "|")


if __name__ == "__main__":
    main()
