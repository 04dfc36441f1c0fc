"""Raw PCM, as chunks carry it: interleaved, and little-endian."""

import numpy as np

from oddear.arrays import Floats
from oddear.errors import BadAudioError

ENCODINGS = {"s16le": 2, "s24le": 3, "s32le": 4, "f32le": 4, "mulaw": 1, "alaw": 1}
"""Each encoding's bytes per sample."""


def decode_pcm(data: bytes, encoding: str, channels: int) -> Floats:
    """`[frames, channels]`, float32, with full scale at 1."""
    frame_bytes = ENCODINGS[encoding] * channels
    if len(data) % frame_bytes:
        raise BadAudioError(
            f"its {len(data)} bytes are not whole frames: "
            f"{channels} channel(s) of {encoding} take {frame_bytes} bytes a frame"
        )
    samples: Floats
    if encoding in _G711:
        samples = _G711[encoding][np.frombuffer(data, np.uint8)]
    elif encoding == "f32le":
        samples = np.frombuffer(data, "<f4").astype(np.float32)
    elif encoding == "s16le":
        samples = np.frombuffer(data, "<i2") * np.float32(2**-15)
    else:
        width = ENCODINGS[encoding]
        words = np.zeros((len(data) // width, 4), np.uint8)
        words[:, -width:] = np.frombuffer(data, np.uint8).reshape(-1, width)
        samples = words.view("<i4").astype(np.float32) * np.float32(2**-31)
    return samples.reshape(-1, channels)


def encode_pcm(samples: Floats, encoding: str) -> bytes:
    """`s16le` rounds and clips; `f32le` keeps float32 samples as they are."""
    if encoding == "s16le":
        return bytes(np.clip(np.rint(samples * 2**15), -(2**15), 2**15 - 1).astype("<i2").tobytes())
    if encoding == "f32le":
        return samples.astype("<f4").tobytes()
    raise ValueError(f"samples are encoded as s16le or f32le, not {encoding}")


def _g711_tables() -> dict[str, Floats]:
    """Each code is a sign, a 3-bit segment and a 4-bit step, with some bits inverted."""
    mu, a = np.arange(256) ^ 0xFF, np.arange(256) ^ 0x55
    mu_size = (((mu & 15) * 8 + 132) << (mu >> 4 & 7)) - 132
    segment = a >> 4 & 7
    a_size = np.where(segment, ((a & 15) * 8 + 132) << segment, (a & 15) * 16 + 8)
    return {
        "mulaw": (np.where(mu & 128, -mu_size, mu_size) / 2**15).astype(np.float32),
        "alaw": (np.where(a & 128, a_size, -a_size) / 2**15).astype(np.float32),
    }


_G711 = _g711_tables()
