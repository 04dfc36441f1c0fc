"""Faults for the transfer benchmark. They share no code with the training recipe.

Each function takes and returns a reel: `[items, frames]`, of which the middle second is judged.
A reel goes through sox or ffmpeg as one recording.
"""

import subprocess
from collections.abc import Callable

import numpy as np

from oddear.arrays import Floats

MARGIN_SECONDS = 0.1
Step = Callable[[Floats, int, np.random.Generator], Floats]


def _run(command: str, given: bytes) -> bytes:
    return subprocess.run(command.split(), input=given, check=True, capture_output=True).stdout


def _refill(reel: Floats, output: bytes, ratio: float = 1) -> Floats:
    frames = round(reel.shape[1] * ratio)
    return np.resize(np.frombuffer(output, np.float32), (len(reel), frames))


def sox(reel: Floats, rate: int, effects: str, to_rate: int | None = None) -> Floats:
    command = f"sox -R -t f32 -c 1 -r {rate} - -t f32 -r {to_rate or rate} - {effects}"
    return _refill(reel, _run(command, reel.astype("f").tobytes()), (to_rate or rate) / rate)


def ffmpeg(reel: Floats, rate: int, filters: str, codec: str = "-f f32le") -> Floats:
    command = f"ffmpeg -f f32le -ar {rate} -i - -af {filters} {codec} -"
    output = _run(command, reel.astype("f").tobytes())
    if "f32le" not in codec:
        output = _run(f"ffmpeg -i - -ar {rate} -f f32le -", output)
    return _refill(reel, output)


def by_sox(effects: str) -> Step:
    return lambda reel, rate, _: sox(reel, rate, effects)


def by_ffmpeg(filters: str, codec: str = "-f f32le") -> Step:
    return lambda reel, rate, _: ffmpeg(reel, rate, filters, codec)


def _middle(reel: Floats, rate: int) -> Floats:
    return reel[:, round(MARGIN_SECONDS * rate) :][:, :rate]


def clipping(tool: Step) -> Step:
    """`tool` amplifies by 26 dB, into its ceiling: 1 to 20 % of each second's samples reach it."""

    def step(reel: Floats, rate: int, rng: np.random.Generator) -> Floats:
        ceilings = [np.quantile(np.abs(x), rng.uniform(0.8, 0.99)) for x in _middle(reel, rate)]
        quiet = np.clip(reel / np.array(ceilings)[:, None] / 20, -1, 1)
        return tool(quiet, rate, rng) * rng.uniform(0.1, 0.9, (len(reel), 1))

    return step


def mixing(tool: Step, low_db: float, high_db: float) -> Step:
    """Adds what `tool` synthesises, at a level relative to each second's own."""

    def step(reel: Floats, rate: int, rng: np.random.Generator) -> Floats:
        added = tool(np.zeros_like(reel), rate, rng)
        sizes = _middle(reel, rate).std(axis=1) * 10 ** (
            rng.uniform(low_db, high_db, len(reel)) / 20
        )
        return reel + added / added.std() * sizes[:, None]

    return step


def gaps(conceal: str) -> Step:
    """One to four gaps of 5 to 100 ms."""

    def step(reel: Floats, rate: int, rng: np.random.Generator) -> Floats:
        reel = reel.copy()
        for x in reel:
            for _ in range(rng.integers(1, 5)):
                length, packet = int(rng.uniform(0.005, 0.1) * rate), rate // 50
                if conceal == "packets":
                    length = -(-length // packet) * packet
                at = int(MARGIN_SECONDS * rate) + rng.integers(length, rate - length)
                if conceal == "zeros":
                    x[at : at + length] = 0
                elif conceal == "fade":
                    ramp = np.linspace(1, 0, min(length // 4, rate // 200))
                    x[at : at + length] *= np.r_[ramp, np.zeros(length - 2 * len(ramp)), ramp[::-1]]
                elif conceal == "repeat":
                    x[at : at + length] = x[at - length : at]
                else:
                    fading = 0.8 ** (np.arange(length) // packet)
                    x[at : at + length] = np.resize(x[at - packet : at], length) * fading
        return reel

    return step


def clicks(reel: Floats, rate: int, rng: np.random.Generator) -> Floats:
    """One to eight half-sine pulses of up to 0.5 ms, 15 to 30 dB above the second's level."""
    reel = reel.copy()
    for x, level in zip(reel, _middle(reel, rate).std(axis=1), strict=True):
        for at in int(MARGIN_SECONDS * rate) + rng.integers(rate - 30, size=rng.integers(1, 9)):
            pulse = np.sin(np.linspace(0, np.pi, rng.integers(1, rate // 2000 + 1) + 2))[1:-1]
            size = level * 10 ** (rng.uniform(15, 30) / 20) * rng.choice([-1, 1])
            x[at : at + len(pulse)] += size * pulse
    return reel


def there_and_back(reel: Floats, rate: int, _: np.random.Generator) -> Floats:
    """Resampled by sox to a rate a fifth lower, and back."""
    return sox(sox(reel, rate, "rate -h", rate * 4 // 5), rate * 4 // 5, "rate -h", rate)


_SOX_CLIP = clipping(by_sox("gain 26.02"))
AFTERWARDS: dict[str, Step] = {
    "resampled": there_and_back,
    "MP3 at 64 kbit/s": by_ffmpeg("anull", "-c:a libmp3lame -b:a 64k -f mp3"),
    "AAC at 48 kbit/s": by_ffmpeg("anull", "-c:a aac -aac_coder fast -b:a 48k -f adts"),
    "Opus at 32 kbit/s": by_ffmpeg("anull", "-c:a libopus -b:a 32k -compression_level 5 -f ogg"),
}

# (fault, how it was made, the step that makes it, what the recording went through afterwards)
CONDITIONS: list[tuple[str, str, Step, str | None]] = [
    ("clipped", "sox gain", _SOX_CLIP, None),
    ("clipped", "ffmpeg asoftclip", clipping(by_ffmpeg("volume=20,asoftclip=hard")), None),
    *(("clipped", "sox gain", _SOX_CLIP, after) for after in AFTERWARDS),
    ("dropout", "ffmpeg aeval", by_ffmpeg(r"aeval=val(0)*gt(mod(t+0.2\,0.4)\,0.02)"), None),
    *(("dropout", "zeros", gaps("zeros"), after) for after in AFTERWARDS),
    ("dropout", "faded", gaps("fade"), None),
    ("dropout", "repeated", gaps("repeat"), None),
    ("dropout", "20 ms packets repeated and fading", gaps("packets"), None),
    ("dropout", "faded", gaps("fade"), "Opus at 32 kbit/s"),
    ("dropout", "repeated", gaps("repeat"), "resampled"),
    ("dropout", "20 ms packets repeated and fading", gaps("packets"), "MP3 at 64 kbit/s"),
    ("dc_offset", "sox dcshift 0.03", by_sox("dcshift 0.03"), None),
    ("hum", "sox 50 Hz sawtooth", mixing(by_sox("synth sawtooth 50"), -20, 5), None),
    ("hum", "sox 60 Hz sine", mixing(by_sox("synth sine 60"), -20, 5), None),
    ("bandwidth_loss", "sox sinc at 2.4 kHz", by_sox("sinc -2400"), None),
    ("bandwidth_loss", "ffmpeg lowpass, 4 poles", by_ffmpeg("lowpass=2000,lowpass=2000"), None),
    ("hiss", "sox white noise", mixing(by_sox("synth whitenoise"), -20, 0), None),
    ("hiss", "sox pink noise", mixing(by_sox("synth pinknoise"), -15, 0), None),
    ("hiss", "violet noise", mixing(by_sox("synth whitenoise gain -6 fir 1 -1"), -20, 0), None),
    ("clicks", "pulses", clicks, None),
    ("clicks", "pulses", clicks, "MP3 at 64 kbit/s"),
]
