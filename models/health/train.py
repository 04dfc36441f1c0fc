"""Trains the health head: python -m models.health.train FOLDER OUT.onnx"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import trange

from models.health.corpus import training_recordings
from models.health.examples import example
from models.health.network import Head, Nano
from models.health.sources import Sources
from oddear.arrays import Floats
from oddear.health import published
from oddear.health.measures import Sound, measure

Measures = dict[str, Tensor]
_BATCH = 256
# Logits by which each fault's threshold is raised: healthy seconds far outnumber faulty ones.
_CAUTION = (1.5, 1.2, 0.5, 0.3, 1.0, 0.0, 1.5)


def make_examples(
    sources: Sources, count: int, seed: int, features: Callable[[Sound], dict[str, Floats]]
) -> tuple[Measures, Tensor]:
    """Each example has its own generator, so a longer run begins with the same ones."""
    rows, labels = [], []
    for index in trange(count, desc="examples", disable=None):
        samples, rate, label = example(sources, np.random.default_rng([seed, index]))
        sound = Sound.of(samples, rate)
        if sound.measurable:
            rows.append({name: x.astype(np.float16) for name, x in features(sound).items()})
            labels.append(label)
    measures = {name: torch.from_numpy(np.stack([row[name] for row in rows])) for name in rows[0]}
    return measures, torch.from_numpy(np.stack(labels))


def fit(model: nn.Module, measures: Measures, labels: Tensor, epochs: int) -> None:
    """Presence and absence weigh the same, whatever their share of the examples."""
    known, present = ~labels.isnan(), labels == 1
    weights = torch.where(present, 1 / present.sum(0), known / (labels == 0).sum(0))
    weights = weights.nan_to_num() * len(labels) / 2
    caution = torch.tensor(_CAUTION[: labels.shape[1]])
    batches = -(-len(labels) // _BATCH)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.08, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 8e-3, epochs * batches, pct_start=0.15
    )
    model.train()
    for _ in trange(epochs, desc="epochs", disable=None):
        for batch in torch.randperm(len(labels)).tensor_split(batches):
            logits = model({name: values[batch].float() for name, values in measures.items()})
            loss = nn.functional.binary_cross_entropy_with_logits(
                logits + caution, present[batch].float(), weights[batch]
            )
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1, foreach=True)
            optimiser.step()
            schedule.step()
    model.eval()


def export(model: nn.Module, measures: Measures, out: Path) -> None:
    one = {name: values[:1].float() for name, values in measures.items()}
    with warnings.catch_warnings(action="ignore"):  # the newer exporter needs another package
        torch.onnx.export(
            model, (one, {}), out, input_names=list(one), output_names=["logits"], dynamo=False
        )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the reference corpus, or healthy recordings")
    parser.add_argument("out", type=Path)
    parser.add_argument("--examples", type=int, default=65_000)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--nano", action="store_true", help="train the published design instead")
    given = parser.parse_args(arguments)
    recordings = training_recordings(given.folder)
    if not recordings:
        parser.error(f"{given.folder} holds no WAV, FLAC or Ogg files")

    torch.set_num_threads(1)
    torch.manual_seed(given.seed)
    features = _spectrogram if given.nano else measure
    measures, labels = make_examples(Sources(recordings), given.examples, given.seed, features)
    model = Nano() if given.nano else Head({name: x[:5000] for name, x in measures.items()})
    fit(model, measures, labels[:, :6] if given.nano else labels, given.epochs)
    export(model, measures, given.out)
    credits = sorted({recording.credit for recording in recordings})
    given.out.with_suffix(".credits.txt").write_text("\n".join(credits) + "\n", encoding="utf-8")


def _spectrogram(sound: Sound) -> dict[str, Floats]:
    return {"spectrogram": published.spectrogram(sound.samples, sound.rate)}


if __name__ == "__main__":
    main()
