"""Trains `texture`'s foreground network: python -m models.foreground.train OUT.npz"""

import sys
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.utils.fusion import fuse_conv_bn_eval

from models.foreground import sounds
from oddear.arrays import Floats
from oddear.embed.texture_foreground import relief
from oddear.embed.texture_spectrum import LINE_BINS, LINE_HZ

STEPS, BATCH, EXAMPLES = 8000, 64, 1500
KINDS = len(sounds.FOREGROUNDS)


@dataclass(frozen=True)
class Pool:
    backgrounds: Floats
    foregrounds: Floats
    """`[examples × kinds, frames, lines]`, the kinds in turn."""
    colours: Floats
    ripples: Floats
    """The cosine of the phase between two sounds, averaged over each line's bins."""


def synthesise(rng: Generator, examples: int) -> Pool:
    def many(makers: list[sounds.Sound]) -> Floats:
        made = (make(rng) for _ in range(examples) for make in makers)
        return np.array([(power / power.mean() + 1e-12).astype(np.float32) for power in made])

    colours = [sounds.colour(rng, rng.uniform(-9, 1), rng.uniform(1, 7)) for _ in range(5000)]
    phases = rng.uniform(0, np.pi, (200, sounds.FRAMES, len(LINE_HZ)))
    return Pool(
        many(sounds.BACKGROUNDS),
        many(sounds.FOREGROUNDS),
        np.array(colours, np.float32),
        (np.cos(phases) / np.sqrt(LINE_BINS)).astype(np.float32),
    )


def mixture(rng: Generator, pool: Pool) -> tuple[Floats, Floats]:
    """A spectrogram, and where each kind of foreground sounds in it, `[frames, kinds]`."""

    def any_of(choices: Floats) -> Floats:
        return choices[rng.integers(len(choices))]

    power = sum(
        any_of(pool.backgrounds) * any_of(pool.colours) * sounds.between(rng, 0.03, 1)
        for _ in range(rng.integers(1, 4))
    )
    if rng.random() < 0.05:
        power[rng.integers(10, sounds.FRAMES) :] *= 1e-9
    active = np.zeros((sounds.FRAMES, KINDS), np.float32)
    if rng.random() < 0.6:
        which = rng.integers(len(pool.foregrounds))
        sound = pool.foregrounds[which] * any_of(pool.colours) ** rng.uniform(-0.2, 0.2)
        sound = np.roll(sound, rng.integers(sounds.FRAMES), axis=0)
        # Scaled by how far it rises above this background, so that most cases are close calls.
        rise = (sound / power.mean(axis=0)).mean(axis=1)
        sounding = rise > 0.1 * rise.max()
        sound *= sounds.between(rng, 0.2, 50) / rise[sounding].mean()
        power = power + sound + 2 * np.sqrt(power * sound) * any_of(pool.ripples)
        active[:, which % KINDS] = sounding
    if rng.random() < 0.15:
        power[:, rng.uniform(3400, 8000) < LINE_HZ] *= 1e-5
    return np.maximum(power, 0), active


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        shapes = (
            (1, 32, (4, 16), (2, 8)),
            (32, 48, (3, 3), (2, 2)),
            (48, 96, (1, 13), (1, 1)),
            (96, 64, (3, 1), (1, 1)),
        )
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Conv2d(*shape, bias=False), nn.BatchNorm2d(shape[1]), nn.ReLU())
            for shape in shapes
        )
        self.hidden = nn.Linear(128, 64)
        self.verdict = nn.Linear(64, 1 + KINDS)
        # Only a training aid: labels for each moment teach faster than one for the window.
        self.moments = nn.Linear(64, KINDS)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = x[:, None].contiguous(memory_format=torch.channels_last)
        for layer in self.layers:
            x = layer(x)
        x = x[..., 0].transpose(1, 2)
        pooled = torch.cat([x.mean(dim=1), x.amax(dim=1)], dim=1)
        return self.verdict(self.hidden(pooled).relu()), self.moments(x)

    def arrays(self) -> dict[str, Floats]:
        """Batch norm folded in, and kernels laid out `[time, line, in, out]`."""
        tensors = {}
        for at, (conv, norm, _) in enumerate(self.eval().layers):
            fused = fuse_conv_bn_eval(conv, norm)
            tensors |= {f"kernel{at}": fused.weight.permute(2, 3, 1, 0), f"bias{at}": fused.bias}
        for name, dense in ("hidden", self.hidden), ("verdict", self.verdict):
            tensors |= {name: dense.weight.T, f"{name}_bias": dense.bias}
        return {name: t.detach().contiguous().half().numpy() for name, t in tensors.items()}


def train(rng: Generator, pool: Pool, steps: int) -> Network:
    torch.manual_seed(0)
    network = Network().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, steps, pct_start=0.1)
    losses = []
    for step in range(1, steps + 1):
        powers, labels = zip(*(mixture(rng, pool) for _ in range(BATCH)), strict=True)
        active = torch.from_numpy(np.array(labels))
        with torch.autocast("cpu", torch.bfloat16):
            verdict, moments = network(torch.from_numpy(np.array([relief(p) for p in powers])))
        kinds = active.amax(dim=1)
        nearby = nn.functional.max_pool1d(active[:, 4:-4].transpose(1, 2), 8, 4).transpose(1, 2)
        loss = (
            cross_entropy(verdict[:, 0].float(), kinds.amax(dim=1))
            + 3 * cross_entropy(verdict[:, 1:].float(), kinds)
            + 6 * cross_entropy(moments.float(), nearby)
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 250 == 0:
            print(f"step {step}: loss {np.mean(losses[-250:]):.3f}", flush=True)
    return network


if __name__ == "__main__":
    torch.set_num_threads(1)
    generator = np.random.default_rng(0)
    trained = train(generator, synthesise(generator, EXAMPLES), STEPS)
    np.savez_compressed(sys.argv[1], version=1, **trained.arrays())
