"""The head, and the published design that it is measured against."""

import torch
from torch import Tensor, nn


class Standardise(nn.Module):
    """Scales each measure by its spread over the examples, pooled over the `shared` axes."""

    def __init__(self, examples: Tensor, shared: tuple[int, ...] = ()) -> None:
        super().__init__()
        spread, mean = torch.std_mean(examples.float(), (0, *shared), keepdim=True)
        self.mean, self.scale = nn.Buffer(mean), nn.Buffer(1 / (spread + 0.02))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) * self.scale


def _dense(*widths: int) -> nn.Sequential:
    layers = [nn.Linear(*widths[at : at + 2]) for at in range(len(widths) - 1)]
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())))


class Convolutions(nn.Sequential):
    """Along the last axis; each layer is (width, kernel, stride).

    They are two-dimensional and channels-last because that trains twice as fast on a CPU.
    """

    def __init__(self, channels: int, *layers: tuple[int, int, int]) -> None:
        super().__init__()
        for width, kernel, stride in layers:
            layer = nn.Conv2d(channels, width, (1, kernel), (1, stride), (0, (kernel - 1) // 2))
            nn.init.kaiming_normal_(layer.weight)
            self.extend([layer, nn.ReLU(inplace=True)])
            channels = width

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x[:, :, None].contiguous(memory_format=torch.channels_last))


class Head(nn.Module):
    """A small branch per kind of measure; each fault is decided from the branches it concerns."""

    def __init__(self, examples: dict[str, Tensor]) -> None:
        super().__init__()
        shared = {"spectrum": (1, 2), "mains": (1,), "envelope": (2,)}
        shared |= {"repeats": (1,), "spikes": (1,)}
        self.scaled = nn.ModuleDict(
            {name: Standardise(values, shared.get(name, ())) for name, values in examples.items()}
        )
        size = {name: values.shape[1:] for name, values in examples.items()}
        context = size["context"][0]
        self.amplitude = _dense(size["amplitude"][0] + context, 80, 40)
        self.bands = Convolutions(2 * size["spectrum"][0] + 4, (24, 3, 1), (24, 3, 2), (16, 3, 2))
        self.spectrum = _dense(16 * 10, 48)
        self.harmonics = _dense(size["mains"][1], 24, 10)
        self.mains = _dense(10 * size["mains"][2], 40, 16)
        self.envelope = Convolutions(3, (16, 8, 4), (20, 4, 2), (24, 4, 2), (24, 5, 2))
        self.repeats = _dense(size["repeats"][1], 32, 16)
        self.spikes = _dense(size["spikes"][1], 48, 24)
        self.level_faults = nn.Sequential(_dense(context + 40 + 48, 48), nn.Linear(48, 4))
        self.hum = nn.Sequential(_dense(context + 16 + 48, 24), nn.Linear(24, 1))
        self.brief_faults = nn.Sequential(_dense(context + 48 + 40 + 48, 48), nn.Linear(48, 2))

    def forward(self, measures: dict[str, Tensor]) -> Tensor:
        x = {name: scale(measures[name]) for name, scale in self.scaled.items()}
        context = x["context"]
        amplitude = self.amplitude(torch.cat([x["amplitude"], context], 1))
        # Hiss is flat to a fraction of a decibel, so the steps between bands get their own scale.
        steps = torch.tanh(3 * (measures["spectrum"][:, :, 1:] - measures["spectrum"][:, :, :-1]))
        spreads = torch.tanh(measures["spectrum"][:, 1:, 1:] - measures["spectrum"][:, :1, 1:])
        bands = self.bands(torch.cat([x["spectrum"][:, :, 1:], 2 * steps, 4 * spreads], 1))
        spectrum = self.spectrum(bands.flatten(1))
        mains = self.mains(self.harmonics(x["mains"].transpose(2, 3)).flatten(2)).amax(1)
        moments = self.envelope(x["envelope"])
        brief = [
            moments.amax((2, 3)),
            moments.mean((2, 3)),
            self.repeats(x["repeats"]).amax(1),
            self.spikes(x["spikes"]).amax(1),
        ]
        level = self.level_faults(torch.cat([context, amplitude, spectrum], 1))
        hum = self.hum(torch.cat([context, mains, spectrum], 1))
        sudden = self.brief_faults(torch.cat([context, *brief, spectrum], 1))
        columns = [level[:, :1], sudden[:, :1], level[:, 1:2], hum, level[:, 2:], sudden[:, 1:]]
        return torch.cat(columns, 1)


class Nano(nn.Module):
    """audio-health-nano: 47,094 parameters, six faults. Its strides are not published."""

    def __init__(self) -> None:
        super().__init__()
        widths = (1, 16, 32, 48, 64)
        self.trunk = nn.Sequential()
        for at in range(4):
            self.trunk.append(nn.Conv2d(widths[at], widths[at + 1], 3, 2, 1))
            self.trunk.extend([nn.BatchNorm2d(widths[at + 1]), nn.ReLU()])
        self.faults = nn.Linear(64, 6)

    def forward(self, measures: dict[str, Tensor]) -> Tensor:
        return self.faults(self.trunk(measures["spectrogram"]).mean((2, 3)))
