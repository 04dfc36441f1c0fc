"""Signal operations that the recipe's sources and faults share."""

import io
from collections.abc import Callable

import av
import numpy as np
import scipy.fft
import soundfile

from oddear.arrays import Floats
from oddear.audio.resample import resample

Rng = np.random.Generator


def gain(decibels: float) -> float:
    return float(10 ** (decibels / 20))


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def shaped(x: Floats, rate: int, response_db: Callable[[Floats], Floats]) -> Floats:
    """Filters without delay; `response_db` maps hertz to decibels."""
    size = scipy.fft.next_fast_len(len(x) + rate // 50, real=True)
    hertz = np.linspace(1e-3, rate / 2, size // 2 + 1, dtype=np.float32)
    response = np.exp(response_db(hertz).astype(np.float32) * np.float32(np.log(10) / 20))
    return scipy.fft.irfft(scipy.fft.rfft(x, size) * response, size)[: len(x)]


def coloured(x: Floats, rate: int, rng: Rng, tilt_db: float, bumps_db: float) -> Floats:
    """Another room or microphone: a slope per octave, and broad resonances."""
    knots = np.geomspace(30, 24_000, rng.integers(6, 40))
    levels = tilt_db * np.log2(knots / 1000) + rng.normal(0, bumps_db, len(knots))
    return shaped(x, rate, lambda hertz: np.interp(hertz, knots, levels))


def noise(count: int, rng: Rng) -> Floats:
    return rng.standard_normal(count, dtype=np.float32)


def unit(x: Floats) -> Floats:
    return x / (float(x.std()) + 1e-12)


def converted(x: Floats, rate: int, to_rate: int, rng: Rng) -> Floats:
    """Converters differ near the Nyquist frequency: some roll off, some stay flat."""
    if rate <= to_rate or rng.random() < 0.8:
        return resample(x, rate, to_rate)
    size = scipy.fft.next_fast_len(len(x) + rate // 50, real=True)
    to_size = round(size * to_rate / rate)
    flat = scipy.fft.irfft(scipy.fft.rfft(x, size)[: to_size // 2 + 1], to_size)
    return flat[: len(x) * to_rate // rate] * (to_rate / rate)


def coded(x: Floats, rate: int, rng: Rng) -> Floats:
    """Through MP3, AAC, Opus or Vorbis and back, in step with the input."""
    codec = str(rng.choice(["libmp3lame", "aac", "libopus", "vorbis"], p=[0.35, 0.15, 0.35, 0.15]))
    file = io.BytesIO()
    if codec == "vorbis":
        soundfile.write(file, x, rate, format="OGG", compression_level=rng.uniform(0.4, 1))
        file.seek(0)
        return soundfile.read(file, dtype="float32")[0]
    inner = 48_000 if codec == "libopus" and rate not in (8000, 16_000) else rate
    container = {"libmp3lame": "mp3", "aac": "mp4", "libopus": "ogg"}[codec]
    with av.open(file, "w", format=container) as output:
        options = {"libopus": {"compression_level": "4"}, "aac": {"aac_coder": "fast"}}
        stream = output.add_stream(codec, inner, options.get(codec), layout="mono")
        kilobits = rng.choice([16, 24, 32, 48, 64] if rate <= 22_050 else [32, 48, 64, 96, 128])
        stream.cctx.bit_rate = 1000 * int(min(kilobits, rate // 250))
        samples = resample(x, rate, inner)[None]
        frame = av.AudioFrame.from_ndarray(samples, format="flt", layout="mono")
        frame.sample_rate, frame.pts = inner, 0
        output.mux([*stream.encode(frame), *stream.encode(None)])
    file.seek(0)
    with av.open(file, format=container) as source:
        frames = list(source.decode(audio=0))
    decoded = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    return resample(decoded, frames[0].sample_rate, rate)[: len(x)]
