"""AudioSep's ResUNet30 (Liu et al. 2023) in plain torch, named as in the published checkpoint.

It is the reference that a converted graph must agree with, and never runs while serving.
"""

from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from oddear.separate.audiosep import BINS, FRAME_MULTIPLE, LEAST_MAGNITUDE
from oddear.separate.spectrum import FFT_SIZE, HOP

QUERY_SIZE = 512
WIDTHS = (32, 32, 64, 128, 256, 384, 384)
STRIDES = ((2, 2),) * 5 + ((1, 2),)
SLOPE = 0.01

type Shifts = dict[nn.BatchNorm2d, Tensor]
"""What a query adds to each channel after each batch norm (FiLM)."""

type Activate = Callable[[nn.BatchNorm2d, Tensor], Tensor]


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(inputs)
        self.conv1 = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.shortcut = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else None

    def forward(self, x: Tensor, activate: Activate) -> Tensor:
        change: Tensor = self.conv2(activate(self.bn2, self.conv1(activate(self.bn1, x))))
        return change.add_(self.shortcut(x) if self.shortcut else x)


class Encoder(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv_block1 = Residual(inputs, outputs)


class Decoder(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: tuple[int, int]) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(inputs)
        self.conv1 = nn.ConvTranspose2d(inputs, outputs, stride, stride, bias=False)
        self.conv_block2 = Residual(2 * outputs, outputs)
        self.bn2 = nn.BatchNorm2d(inputs)  # In the checkpoint, but never used.


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bn0 = nn.BatchNorm2d(BINS + 1)
        self.pre_conv = nn.Conv2d(1, WIDTHS[0], 1)
        self.levels: list[tuple[Residual, Decoder, tuple[int, int]]] = []
        for depth, stride in enumerate(STRIDES, start=1):
            encoder = Encoder(WIDTHS[depth - 1], WIDTHS[depth])
            decoder = Decoder(WIDTHS[min(depth + 1, len(STRIDES))], WIDTHS[depth], stride)
            self.add_module(f"encoder_block{depth}", encoder)
            self.add_module(f"decoder_block{len(STRIDES) + 1 - depth}", decoder)
            self.levels.append((encoder.conv_block1, decoder, stride))
        self.conv_block7a = Encoder(WIDTHS[-1], WIDTHS[-1])
        self.after_conv = nn.Conv2d(WIDTHS[0], 3, 1)

    def forward(self, magnitude: Tensor, activate: Activate) -> Tensor:
        """`[blocks, bins, frames]` to the mask's logits, `[blocks, 3, bins, frames]`."""
        frames = magnitude.shape[-1]
        x = self.bn0(magnitude[..., None]).transpose(1, 3)[..., :BINS]
        x = self.pre_conv(functional.pad(x, (0, 0, 0, -frames % FRAME_MULTIPLE)).contiguous())
        skips = []
        for encoder, _, stride in self.levels:
            skips.append(encoder(x, activate))
            x = functional.avg_pool2d(skips[-1], stride)
        x = self.conv_block7a.conv_block1(x, activate)
        for _, decoder, _ in reversed(self.levels):
            x = decoder.conv1(activate(decoder.bn1, x))
            x = decoder.conv_block2(torch.cat([x, skips.pop()], dim=1), activate)
        return functional.pad(self.after_conv(x)[:, :, :frames], (0, 1)).transpose(2, 3)


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.base = UNet()
        self._norms = {
            name.replace(".bn", ".beta").replace(".", "->"): module
            for name, module in self.base.named_modules()
            if name.endswith((".bn1", ".bn2"))
        }
        self.film = nn.ModuleDict(
            {name: nn.Linear(QUERY_SIZE, norm.num_features) for name, norm in self._norms.items()}
        )

    def shifts(self, query: Tensor) -> Shifts:
        return {norm: self.film[name](query) for name, norm in self._norms.items()}

    def forward(self, blocks: Tensor, query: Tensor) -> Tensor:
        """The sound that a `[512]` query describes, in each of `[blocks, samples]`."""
        shifts = self.shifts(query)

        def activate(norm: nn.BatchNorm2d, x: Tensor) -> Tensor:
            return functional.leaky_relu_(norm(x).add_(shifts[norm][:, None, None]), SLOPE)

        window = torch.hann_window(FFT_SIZE, device=blocks.device)
        spectrum = torch.stft(blocks, FFT_SIZE, HOP, window=window, return_complex=True)
        logits = cast(Tensor, self.base(spectrum.abs().clamp(min=LEAST_MAGNITUDE), activate))
        gain, real, imaginary = logits.unbind(dim=1)
        mask = gain.sigmoid() * torch.complex(real.tanh(), imaginary.tanh()).sgn()
        return torch.istft(spectrum * mask, FFT_SIZE, HOP, window=window, length=blocks.shape[-1])
