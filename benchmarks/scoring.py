"""CPU time of the texture embedder and of a full bank: python -m benchmarks.scoring"""

import time
from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from oddear.arrays import Views
from oddear.demo import sounds
from oddear.detect.clusters import refit
from oddear.detect.scorer import Scorer
from oddear.detect.settings import DetectSettings
from oddear.embed.texture import Texture

SETTINGS = DetectSettings()
MODEL_DIMENSIONS = 2048
LEARNED = 2048


def cpu_ms(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return (time.process_time() - start) * 1000


def row(what: str, milliseconds: float) -> None:
    print(f"| {what} | {milliseconds:.2f} |", flush=True)


def time_bank(name: str, views: Views) -> None:
    size = SETTINGS.bank_size
    sources = np.arange(size + LEARNED) // 4

    def take(start: int, stop: int) -> Views:
        return {view: vectors[start:stop] for view, vectors in views.items()}

    def stream(batch: int) -> None:
        for at in range(size, size + LEARNED, batch):
            some = take(at, at + batch), sources[at : at + batch]
            scorer.score(*some)
            scorer.evict(np.arange(at, at + batch) % size)
            scorer.insert(*some)

    scorer = Scorer.filled(SETTINGS, take(0, size), sources[:size])
    job = scorer.refit_job()
    scorer.apply_refit(job, refit(job))
    state = scorer.state()
    row(
        f"{name}: score, evict and learn a window, one at a time",
        cpu_ms(lambda: stream(1)) / LEARNED,
    )
    row(f"{name}: restore a full bank", cpu_ms(lambda: Scorer.restore(SETTINGS, state)))
    scorer = Scorer.restore(SETTINGS, state)
    row(f"{name}: the same window work in batches of 16", cpu_ms(lambda: stream(16)) / LEARNED)
    row(f"{name}: a refit, once compiled", cpu_ms(lambda: refit(job)))


def main() -> None:
    rng = np.random.default_rng(0)
    count = SETTINGS.bank_size + LEARNED
    texture, batches, spent = Texture(), [], 0.0
    for _ in range(count // 16):
        sound = sounds.eating(sounds.Bowl.draw(rng), rng, seconds=17)
        windows = np.lib.stride_tricks.sliding_window_view(sound, 2 * sounds.RATE)[:: sounds.RATE]
        spent += cpu_ms(lambda w=windows: batches.append(texture.embed(w).vectors))
    print("| Step | CPU ms |\n| --- | --- |")
    row("texture: embed a window, in batches of 16", spent / count)
    row(
        "texture: embed one window",
        cpu_ms(lambda: [texture.embed(windows[:1]) for _ in range(200)]) / 200,
    )

    vectors = np.concatenate(batches)
    # Stands in for a model's output: dense, non-negative, and near for windows that sound alike.
    mixing = rng.normal(size=(vectors.shape[1], MODEL_DIMENSIONS)).astype(np.float32)
    model = np.maximum((vectors - vectors.mean(axis=0)) @ mixing, 0)
    time_bank("texture", {"texture": vectors})
    time_bank(f"texture and {MODEL_DIMENSIONS:,} dimensions", {"texture": vectors, "model": model})


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
