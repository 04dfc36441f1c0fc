import io
import struct

import numpy as np
import pytest
import soundfile

from oddear.audio.decode import open_audio
from oddear.audio.pcm import ENCODINGS, decode_pcm, encode_pcm
from oddear.errors import BadAudioError

SUBTYPES = {
    "s16le": ("PCM_16", 1),
    "s24le": ("PCM_24", 1),
    "s32le": ("PCM_32", 1),
    "f32le": ("FLOAT", 3),
    "mulaw": ("ULAW", 7),
    "alaw": ("ALAW", 6),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_chunk_gives_the_samples_of_libsndfile_and_of_the_same_bytes_in_a_file(encoding):
    subtype, tag = SUBTYPES[encoding]
    data, width = np.random.default_rng(0).bytes(24_000), ENCODINGS[encoding]
    samples = decode_pcm(data, encoding, 2)

    expected, _ = soundfile.read(
        io.BytesIO(data),
        dtype="float32",
        format="RAW",
        subtype=subtype,
        samplerate=8000,
        channels=2,
    )
    np.testing.assert_array_equal(samples, expected, strict=True)

    layout = struct.pack("<IHHIIHH", 16, tag, 2, 8000, 16_000 * width, 2 * width, 8 * width)
    body = b"WAVEfmt " + layout + b"data" + struct.pack("<I", len(data)) + data
    with open_audio(b"RIFF" + struct.pack("<I", len(body)) + body) as audio:
        np.testing.assert_array_equal(samples, np.concatenate(list(audio.blocks())), strict=True)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_no_bytes_are_no_frames_and_part_of_a_frame_is_refused(encoding):
    assert decode_pcm(b"", encoding, 3).shape == (0, 3)
    with pytest.raises(BadAudioError, match="not whole frames"):
        decode_pcm(bytes(25), encoding, 2)


def test_every_16_bit_sample_survives_encoding_and_overs_do_not_wrap():
    data = np.arange(-(2**15), 2**15).astype("<i2").tobytes()
    assert encode_pcm(decode_pcm(data, "s16le", 1), "s16le") == data
    assert encode_pcm(np.array([1.5, -1.5]), "s16le") == struct.pack("<hh", 32767, -32768)
