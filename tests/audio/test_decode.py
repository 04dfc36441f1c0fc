import hashlib
import io
import os
import shutil
import socket
import struct
import subprocess
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from oddear.audio.decode import open_audio
from oddear.errors import BadAudioError

RATE = 48_000
TIMES = np.arange(3 * RATE) / RATE
# A sweep on the left and its half on the right, on the 16-bit grid.
SOUND = (np.rint(np.outer(np.sin(900 * TIMES * (1 + TIMES)), [16_000, 8_000])) / 2**15).astype("f4")

LOSSY = {
    "a.mp3": [],
    "a.ogg": [],
    "a.opus": [],
    "a.m4a": ["-movflags", "+faststart"],
    "a.webm": [],
    "ms.wav": ["-c:a", "adpcm_ms"],
    "ima.wav": ["-c:a", "adpcm_ima_wav"],
    "mu.wav": ["-c:a", "pcm_mulaw"],
    "u8.wav": ["-c:a", "pcm_u8"],
}
OTHER_LOSSLESS = {"alac.m4a": ["-c:a", "alac"], "a.wv": [], "a.caf": [], "a.w64": [], "a.oga": []}
LOSSLESS = [
    ("WAV", "PCM_16"),
    ("WAV", "PCM_24"),
    ("WAV", "PCM_32"),
    ("WAV", "FLOAT"),
    ("WAV", "DOUBLE"),
    ("WAVEX", "PCM_24"),
    ("RF64", "PCM_16"),
    ("FLAC", "PCM_16"),
    ("FLAC", "PCM_24"),
    ("AIFF", "PCM_16"),
    ("AIFF", "FLOAT"),
    ("AU", "PCM_16"),
]


def read(source):
    with open_audio(source) as audio:
        return np.concatenate(list(audio.blocks())), audio


def saved(samples=SOUND, kind="WAV", subtype="PCM_16", rate=RATE):
    if subtype.startswith("PCM"):
        samples = (samples * 2**31).astype(np.int32)
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=kind)
    return file.getvalue()


def run(program, *arguments, given=None):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    command = [program, *map(str, arguments)]
    return subprocess.run(command, input=given, capture_output=True, check=True).stdout


@pytest.fixture(scope="module")
def coded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("coded")
    outputs = [
        word for name, flags in (LOSSY | OTHER_LOSSLESS).items() for word in (*flags, folder / name)
    ]
    run("ffmpeg", "-i", "-", *outputs, given=saved())
    return folder


@pytest.mark.parametrize(("kind", "subtype"), LOSSLESS)
def test_every_lossless_form_gives_the_same_samples_and_shows_a_missing_end(kind, subtype):
    data = saved(SOUND, kind, subtype)
    samples, audio = read(data)
    np.testing.assert_array_equal(samples, SOUND, strict=True)
    assert (audio.rate, audio.channels, audio.duration_seconds) == (RATE, 2, 3)
    assert not audio.cut_short

    for kept in (len(data) // 2, len(data) - 9):
        samples, audio = read(data[:kept])
        np.testing.assert_array_equal(samples, SOUND[: len(samples)])
        assert audio.cut_short
        assert len(samples) > RATE


@pytest.mark.parametrize(("kind", "subtype"), LOSSLESS)
@pytest.mark.parametrize("frame", [0, 1, 100_001, len(SOUND) - 1, len(SOUND) + 9_999])
def test_skipping_ahead_says_exactly_where_it_landed(kind, subtype, frame):
    with open_audio(saved(SOUND, kind, subtype)) as audio:
        landed = audio.skip_to(frame)
        np.testing.assert_array_equal(np.concatenate([SOUND[:0], *audio.blocks()]), SOUND[landed:])
    assert landed <= frame
    assert kind == "AU" or not 0 < frame < len(SOUND) or frame - landed < 9_999


@pytest.mark.parametrize("name", OTHER_LOSSLESS)
def test_the_other_lossless_forms_give_the_same_samples(coded, name):
    samples, audio = read(coded / name)
    np.testing.assert_array_equal(samples, SOUND)
    assert not audio.cut_short


def test_wma_amr_and_a_videos_audio_are_read(tmp_path):
    video = ["-f", "lavfi", "-i", "color=s=16x16:d=9:r=1", "-c:v", "mpeg4", tmp_path / "a.mp4"]
    run("ffmpeg", "-i", "-", *video, "-vn", tmp_path / "a.wma", given=saved())
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + (b"\x3c" + bytes(31)) * 150)
    for name in ("a.mp4", "a.wma", "a.amr"):
        samples, audio = read(tmp_path / name)
        assert len(samples) / audio.rate == pytest.approx(3, abs=0.1)
        assert not audio.cut_short


@pytest.mark.parametrize("name", LOSSY)
def test_a_lossy_file_lines_up_with_its_source_and_shows_a_missing_end(coded, name):
    samples, audio = read(coded / name)
    assert not audio.cut_short
    assert 0 <= len(samples) - len(SOUND) <= (1_024 if name.endswith(".wav") else 0)
    assert np.std(samples[: len(SOUND)] - SOUND) < 0.1 * np.std(SOUND)

    data = (coded / name).read_bytes()
    assert read(data[: len(data) * 4 // 5])[1].cut_short


def test_the_shared_formats_agree_with_libsndfile_or_their_own_checksum(shared):
    files = sorted([*shared.glob("formats/*/*.wav"), *shared.glob("formats/*/*.flac")])
    assert len(files) == 21
    for file in files:
        if file.name.startswith("RIFX"):
            with pytest.raises(BadAudioError, match="RIFX"):
                read(file)
            continue
        samples, audio = read(file)
        assert not audio.cut_short, file.name
        if file.suffix == ".flac":
            info = file.read_bytes()[18:42]
            bits = (int.from_bytes(info[:4]) >> 4 & 31) + 1
            whole = (samples * 2 ** (bits - 1)).astype(f"<i{(bits + 7) // 8}")
            assert hashlib.md5(whole.tobytes()).digest() == info[8:], file.name
            assert audio.rate == int.from_bytes(info[:3]) >> 4
            continue
        expected, rate = soundfile.read(file, dtype="float32", always_2d=True)
        assert audio.rate == rate
        # Decoders round IMA ADPCM's steps differently.
        tolerance = 0.01 if file.name.startswith("ima") else 0
        np.testing.assert_allclose(samples, expected, 0, tolerance, err_msg=file.name)


@pytest.mark.parametrize("rate", [4_000, 8_000, 11_025, 192_000, 384_000])
@pytest.mark.parametrize("kind", ["WAV", "FLAC", "AIFF"])
def test_up_to_eight_channels_keep_their_order_at_any_rate(kind, rate):
    for channels in (1, 3, 6, 8):
        sound = np.random.default_rng(0).integers(-999, 999, (500, channels)) / 2**15
        samples, audio = read(saved(sound, kind, rate=rate))
        np.testing.assert_array_equal(samples, sound)
        assert audio.rate == rate


def test_eight_channels_of_a_planar_codec_are_read():
    sound = SOUND[:RATE, :1] * np.linspace(0.1, 1, 8)
    samples, _ = read(saved(sound, "OGG", "VORBIS"))
    np.testing.assert_allclose(np.sort(samples.std(0)), sound.std(0), rtol=0.1)


@pytest.mark.parametrize("length", [0, 4_096, 0x7FFF_0000, 0x7FFF_FFFF, 0x8000_0000, 0xFFFF_FFFF])
def test_a_length_that_a_recorder_left_unset_is_not_a_missing_end(length):
    data = bytearray(saved())
    data[4:8], data[40:44] = (
        struct.pack("<I", min(length + 36, 2**32 - 1)),
        struct.pack("<I", length),
    )
    samples, audio = read(bytes(data))
    np.testing.assert_array_equal(samples, SOUND)
    assert (audio.cut_short, audio.duration_seconds) == (False, None)


@pytest.mark.parametrize(
    ("program", "kind"),
    [("sox", kind) for kind in ("wav", "aiff", "flac", "au")]
    + [("ffmpeg", kind) for kind in ("wav", "flac", "ogg", "mp3", "webm", "adts", "au")],
)
def test_what_a_program_writes_to_a_pipe_is_whole(program, kind):
    flags = {
        "sox": ["-t", "s16", "-r", RATE, "-c", 2, "-", "-t", kind, "-"],
        "ffmpeg": ["-f", "s16le", "-ar", RATE, "-ac", 2, "-i", "-", "-f", kind, "-"],
    }
    samples, audio = read(run(program, *flags[program], given=saved()[44:]))
    assert not audio.cut_short
    assert len(SOUND) <= len(samples) < len(SOUND) + 3_000


@pytest.mark.parametrize(
    "after",
    [bytes(9_000), b"LIST" + struct.pack("<I", 9_000) + b"x" * 9_000, b"ID3\4" + b"\1" * 9_000],
    ids=["padding", "chunk", "tag"],
)
def test_what_follows_a_wav_files_audio_is_not_taken_for_more(after):
    np.testing.assert_array_equal(read(saved() + after)[0], SOUND)


def test_a_writer_that_counts_the_header_as_audio_has_not_cut_its_file_short():
    data = saved()
    assert not read(data[:40] + struct.pack("<I", len(data)) + data[44:])[1].cut_short


def test_an_mp3_that_states_no_length_is_not_held_to_a_guess():
    # Its first frames are the smallest, so a guess from them is far too long.
    sound = np.concatenate([np.zeros(RATE), np.random.default_rng(0).normal(0, 0.1, RATE)])
    data = run("ffmpeg", "-i", "-", "-q:a", 2, "-f", "mp3", "-", given=saved(sound))
    samples, audio = read(data)
    assert audio.duration_seconds > len(samples) / RATE + 0.5
    assert not audio.cut_short


@pytest.mark.parametrize("name", ["a.mp3", "a.flac", "a.wav"])
def test_a_tag_after_the_audio_is_not_damage(coded, name):
    data = (coded / name).read_bytes() if name in LOSSY else saved(kind=name[2:].upper())
    samples, audio = read(data + b"TAG" + "Été".encode("latin-1").ljust(125, b"\0"))
    assert (len(samples), audio.cut_short) == (len(SOUND), False)


@pytest.mark.parametrize("kind", ["wav", "aiff", "mp3"])
def test_a_title_that_is_not_utf_8_does_no_harm(kind, tmp_path):
    path = tmp_path / f"a.{kind}"
    run("ffmpeg", "-i", "-", "-metadata", "title=XtX", path, given=saved())
    data = path.read_bytes()
    assert b"XtX" in data
    samples, audio = read(data.replace(b"XtX", "Été".encode("latin-1")))
    assert (len(samples), audio.cut_short) == (len(SOUND), False)


def test_damage_inside_a_flac_file_is_left_out_and_reported():
    data = bytearray(saved(kind="FLAC"))
    data[len(data) // 2] ^= 0x10
    samples, audio = read(bytes(data))
    assert audio.cut_short
    np.testing.assert_array_equal(samples[-RATE:], SOUND[-RATE:])


def test_files_joined_end_to_end_keep_the_first_ones_format():
    first, second = (
        run("ffmpeg", "-i", "-", *flags, "-f", "adts", "-", given=saved())
        for flags in ([], ["-ar", 16_000, "-ac", 1])
    )
    samples, audio = read(first + second)
    assert (audio.rate, samples.shape[1]) == (RATE, 2)
    assert len(samples) == pytest.approx(2 * len(SOUND), rel=0.03)


def test_not_a_number_and_overs_pass_through():
    sound = np.array([[0.5], [np.nan], [np.inf], [-3.0]], "f4")
    np.testing.assert_array_equal(read(saved(sound, subtype="FLOAT"))[0], sound)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "it is empty"),
        (b"name,score\n" * 99, "not audio in a format"),
        (saved()[:30], "header is damaged"),
        (saved()[:44], "no audio"),
        (saved(rate=1_000), "rate is 1000 Hz"),
        (saved(np.zeros((99, 9))), "9 channels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_the_cause(data, cause):
    with pytest.raises(BadAudioError, match=cause):
        read(data)


def test_a_missing_file_and_a_named_pipe_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe.wav")
    for name, cause in ("absent.wav", "No such file"), ("pipe.wav", "not a regular file"):
        with pytest.raises(BadAudioError, match=cause):
            read(tmp_path / name)


@pytest.mark.parametrize(
    "name", ["concat:a|b", "08:15:00.wav", "take %03d.png", "é.m3u8", os.fsdecode(b"\xe9.WAV")]
)
def test_a_name_is_only_ever_a_files(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path(name).write_bytes(saved())
    np.testing.assert_array_equal(read(Path(name))[0], SOUND)


def test_a_playlist_opens_neither_a_file_nor_an_address(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("other.wav").write_bytes(saved())
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        hls = "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{}\n#EXT-X-ENDLIST\n"
        playlists = {
            "a.ffconcat": "ffconcat version 1.0\nfile other.wav\n",
            "a.m3u8": hls.format(tmp_path / "other.wav"),
            "b.m3u8": hls.format(f"http://127.0.0.1:{port}/a.wav"),
            "a.sdp": f"v=0\nc=IN IP4 127.0.0.1\nm=audio {port} RTP/AVP 0\n",
        }
        for name, text in playlists.items():
            Path(name).write_text(text)
            for source in (Path(name), text.encode()):
                with pytest.raises(BadAudioError, match="not audio in a format"):
                    read(source)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@settings(max_examples=300)
@given(
    name=st.sampled_from([*LOSSY, *OTHER_LOSSLESS]),
    changes=st.lists(st.tuples(st.integers(0, 900), st.integers(0, 255)), max_size=8),
    kept=st.integers(1, 12_000),
)
def test_a_damaged_file_gives_audio_or_a_cause(coded, name, changes, kept):
    data = bytearray((coded / name).read_bytes())
    for position, value in changes:
        data[position] = value
    with suppress(BadAudioError):
        samples, audio = read(bytes(data[:kept]))
        assert (samples.dtype, samples.shape[1]) == (np.float32, audio.channels)


def test_a_long_file_is_read_in_flat_memory(tmp_path):
    header = bytearray(saved(SOUND[:, 0], rate=8_000)[:44])
    header[40:44] = bytes(4)
    with (tmp_path / "hour.wav").open("wb") as file:
        file.write(header)
        file.truncate(44 + 3_600 * 8_000 * 2)
    tracemalloc.start()
    with open_audio(tmp_path / "hour.wav") as audio:
        frames = sum(map(len, audio.blocks()))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert frames == 3_600 * 8_000
    assert peak_bytes < 1_000_000
