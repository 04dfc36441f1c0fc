"""CNN14 in torch, step for step as published: what a converted graph must agree with."""

import torch
from torch.nn import functional

from oddear.arrays import Floats
from oddear.embed.panns.log_mel import FRAMES_PER_SECOND
from oddear.embed.panns.weights import BLOCKS, MEL, NORM_PARTS, STFT, Weights, rate_of


def run_reference(weights: Weights, windows: Floats) -> tuple[Floats, Floats]:
    """`[windows, samples]` to the embeddings and the probability of each tag."""
    state = {name: torch.from_numpy(array) for name, array in weights.items()}

    def normalise(x: torch.Tensor, name: str) -> torch.Tensor:
        mean, variance, gain, bias = (state[f"{name}.{part}"] for part in NORM_PARTS)
        return functional.batch_norm(x, mean, variance, gain, bias)

    def dense(x: torch.Tensor, name: str) -> torch.Tensor:
        return functional.linear(x, state[f"{name}.weight"], state[f"{name}.bias"])

    real, imaginary = state[STFT.format("real")], state[STFT.format("imag")]
    hop, half = rate_of(weights) // FRAMES_PER_SECOND, real.shape[-1] // 2
    x = functional.pad(torch.from_numpy(windows)[:, None], (half, half), mode="reflect")
    x = (
        functional.conv1d(x, real, stride=hop) ** 2
        + functional.conv1d(x, imaginary, stride=hop) ** 2
    )
    x = 10 * (state[MEL].T @ x).clamp(min=1e-10).log10()
    x = normalise(x, "bn0").transpose(1, 2)[:, None]
    for block in BLOCKS:
        for index in (1, 2):
            x = functional.conv2d(x, state[f"conv_block{block}.conv{index}.weight"], padding=1)
            x = normalise(x, f"conv_block{block}.bn{index}").relu()
        if block != BLOCKS[-1]:
            x = functional.avg_pool2d(x, 2)
    x = x.mean(dim=3)
    x = dense(x.amax(dim=2) + x.mean(dim=2), "fc1").relu()
    return x.numpy(), dense(x, "fc_audioset").sigmoid().numpy()
