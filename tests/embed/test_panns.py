"""CNN14 against `panns_inference`, on seeded weights that arrive as the published ones would."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import soundfile

from benchmarks.panns_oracle import load_oracle, varied_windows, write_seeded_checkpoint
from oddear.audio.cut import windows_of
from oddear.audio.resample import resample
from oddear.embed.checkpoint import read_checkpoint
from oddear.embed.choose import load_embedder
from oddear.embed.panns import overlap
from oddear.embed.panns.cnn14 import Cnn14
from oddear.embed.panns.load import folder_of
from oddear.embed.panns.probes import FITTING_TAGS, disagreement, probes
from oddear.embed.panns.published import CHECKPOINTS, TAG_NAMES, tag_names
from oddear.embed.panns.weights import MEL, STFT, read_weights
from oddear.embed.settings import EmbedSettings
from oddear.errors import ModelUnavailableError, OddearError

pytestmark = pytest.mark.torch


@pytest.fixture(scope="module")
def checkpoint(server):
    path = write_seeded_checkpoint(server.folder / CHECKPOINTS["panns"].name)
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def oracle(checkpoint):
    return load_oracle(checkpoint)


@pytest.fixture(scope="module")
def settings(server, checkpoint, shared, tmp_path_factory):
    """Those of a first use of `panns`, which has then happened."""
    shutil.copy(shared / "models/audioset_labels.csv", server.folder / TAG_NAMES.name)
    settings = EmbedSettings(cache_dir=tmp_path_factory.mktemp("cache"), model_mirror=server.url)
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(2) as pool:
        patch.setitem(CHECKPOINTS, "panns", server.publish(checkpoint.name))
        server.requests.clear()
        list(pool.map(load_embedder, [settings] * 2))
        assert len(server.requests) == 2, "the checkpoint and the tags' names, once each"
        # Serving needs no checkpoint, and this one would not match the published hash.
        CHECKPOINTS["panns"].path(settings).unlink()
        assert load_embedder(settings).name == "panns"
    yield settings.model_copy(update={"embedder": str(checkpoint)})
    shutil.rmtree(settings.cache_dir)


@pytest.fixture(scope="module")
def panns(settings):
    return load_embedder(settings)


@pytest.fixture
def scratch(tmp_path):
    """Checkpoints and graphs are too large to leave behind."""
    yield tmp_path
    shutil.rmtree(tmp_path)


def flags(settings):
    return "--embedder", settings.embedder, "--cache-dir", settings.cache_dir


def saved(state, path):
    import torch

    torch.save(state, path)
    return path


def test_embeddings_and_tags_are_the_oracles_on_real_and_extreme_sounds(panns, oracle, shared):
    windows = list(varied_windows(5, 64_000))
    for folder in "esc50/dog", "esc50/glass_breaking", "esc50/rain", "machine", "gear/normal":
        samples, rate = soundfile.read(min((shared / "audio" / folder).iterdir()), dtype="float32")
        windows.append(resample(samples[: 2 * rate], rate, 32_000))
    tone = np.sin(np.arange(64_000) * 0.2)
    windows += [
        tone,
        np.sign(tone),
        0 * tone,
        0 * tone + 0.5,
        np.eye(1, 64_000, 9999)[0],
        tone * 1e-4,
    ]
    windows = np.stack(windows, dtype=np.float32)
    probabilities, expected = oracle.inference(windows)
    result = panns.embed(windows)
    assert result.vectors.shape == (16, 2048)
    assert max(map(disagreement, result.vectors, expected, strict=True)) < 1e-3
    assert disagreement(result.vectors[::-1], expected) > 0.1
    for tags, row in zip(result.tags, probabilities, strict=True):
        assert [p for _, p in tags] == pytest.approx(np.sort(row)[:-6:-1], abs=2e-3)
        assert [p for _, p in tags] == pytest.approx(
            [row[panns.tag_names.index(name)] for name, _ in tags], abs=2e-3
        )


def test_a_window_is_the_same_in_any_batch_and_any_thread(panns):
    windows = varied_windows(35, 64_000)
    whole = panns.embed(windows).vectors
    with ThreadPoolExecutor(3) as pool:
        parts = [e.vectors for e in pool.map(panns.embed, np.split(windows, [1, 4, 11]))]
    assert disagreement(np.concatenate(parts), whole) < 1e-4


def test_consecutive_windows_share_work_and_stay_the_oracles(panns, oracle, shared, monkeypatch):
    samples, rate = soundfile.read(min((shared / "audio/esc50/rain").iterdir()), dtype="float32")
    windows = np.stack(list(windows_of([samples[: 5 * rate, None]], rate, 2, 1, 32_000)))
    monkeypatch.setattr(overlap, "splice", splice := mock.Mock(wraps=overlap.splice))
    assert disagreement(panns.embed(windows).vectors, oracle.inference(windows)[1]) < 1e-3
    assert splice.call_count == 3


def test_serving_takes_no_torch_and_about_a_gigabyte(settings):
    script = """
import json, sys, numpy, onnxruntime, psutil, scipy.fft
from oddear.embed.choose import EmbedSettings, load_embedder
before = psutil.Process().memory_info().rss
panns = load_embedder(EmbedSettings.model_validate_json(sys.argv[1]))
for count in 1, 7, 24, 64:
    panns.embed(numpy.ones((count, 64_000), "float32"))
print(json.dumps([psutil.Process().memory_info().rss - before, list(sys.modules)]))
"""
    command = [sys.executable, "-c", script, settings.model_dump_json()]
    grown, modules = json.loads(subprocess.check_output(command))
    assert grown < 1.1e9
    assert not {"torch", "onnx"} & set(modules)


def test_the_embed_command_writes_the_oracles_vectors(settings, oracle, oddear, tmp_path):
    samples = varied_windows(1, 112_000)[0]
    soundfile.write(tmp_path / "a.wav", samples, 32_000, "FLOAT")
    oddear("embed", tmp_path / "a.wav", "-o", tmp_path / "a.npy", *flags(settings))
    windows = np.stack([samples[start : start + 64_000] for start in (0, 32_000, 48_000)])
    assert disagreement(np.load(tmp_path / "a.npy"), oracle.inference(windows)[1]) < 1e-3
    assert "your own CNN14" in oddear("models", "list", *flags(settings)).stdout


def test_an_event_carries_the_tags_of_its_oddest_window(settings, oracle, oddear, tmp_path):
    clips = varied_windows(6, 128_000)
    for number, clip in enumerate(clips):
        soundfile.write(tmp_path / f"{number}.wav", clip, 32_000, "FLOAT")
    lines = oddear("scan", tmp_path, "--format", "jsonl", *flags(settings)).stdout.splitlines()
    for event, clip in zip(map(json.loads, lines), clips, strict=True):
        oddest = max(event["windows"], key=lambda window: window["score"])
        start = round(oddest["start_seconds"] * 32_000)
        [expected] = oracle.inference(clip[None, start : start + 64_000])[0]
        found = [tag["probability"] for tag in event["tags"]]
        assert found
        assert found == pytest.approx(sorted(expected, reverse=True)[: len(found)], abs=1e-3)


def test_a_16_khz_checkpoint_from_2020_converts_for_another_window(scratch, mirror):
    path = write_seeded_checkpoint(scratch / "old.pth", 16_000, legacy=True)
    path.write_bytes(path.read_bytes().replace(b"numpy._core.multi", b"numpy.core.multi"))
    panns = load_embedder(
        EmbedSettings(
            embedder=str(path), cache_dir=scratch, window_seconds=1.37, model_mirror=mirror.url
        )
    )
    assert (panns.name, panns.rate, mirror.requests) == ("panns-16k", 16_000, [])
    windows = varied_windows(3, 21_920)
    expected = load_oracle(path, 16_000).inference(windows)[1]
    assert disagreement(panns.embed(windows).vectors, expected) < 1e-3


def test_the_graph_for_gpus_gives_the_oracles_vectors_on_a_cpu(checkpoint, oracle, scratch):
    from oddear.embed.panns.convert import convert

    convert(checkpoint, scratch / "gpu", 2, gpu=True)
    windows = varied_windows(17, 64_000)
    result = Cnn14(scratch / "gpu").embed(windows)
    assert disagreement(result.vectors, oracle.inference(windows)[1]) < 1e-3
    assert result.tags is None


def test_a_graph_that_disagrees_with_torch_is_not_kept(checkpoint, scratch):
    state = read_checkpoint(checkpoint)["model"]
    state[STFT.format("imag")] *= 3  # No longer the Fourier transform that the graph computes.
    settings = EmbedSettings(embedder=str(saved(state, scratch / "odd.pth")), cache_dir=scratch)
    with pytest.raises(ModelUnavailableError, match="differs from torch"):
        load_embedder(settings)
    assert [p for p in scratch.glob("graphs/*") if p.suffix != ".lock"] == []


def test_verify_passes_fitting_tags_and_fails_damage(settings, checkpoint, panns, oddear, scratch):
    import torch

    # Teach the seeded model the three sounds, by least squares on its embeddings.
    sounds, names = probes(32_000, 2), tag_names(settings)
    assert set().union(*FITTING_TAGS.values()) <= set(names)
    vectors = panns.embed(np.stack([sounds[sound] for sound in FITTING_TAGS])).vectors
    wanted = [
        [5.0 if name == min(fit) else -5.0 for name in names] for fit in FITTING_TAGS.values()
    ]
    state = read_checkpoint(checkpoint)["model"]
    state["fc_audioset.weight"] = torch.tensor(np.linalg.lstsq(vectors, wanted)[0].T)
    taught = settings.model_copy(update={"embedder": str(saved(state, scratch / "taught.pth"))})
    report = oddear("models", "verify", *flags(taught)).stdout
    assert [line.split()[0] for line in report.splitlines()] == ["ok"] * 5
    assert "silence is tagged Silence" in report

    (damaged := CHECKPOINTS["panns-16k"].path(settings)).write_text("not the checkpoint")
    weights = folder_of(taught.embedder, taught) / "to-block-3.weights"
    weights.write_bytes(bytes(weights.stat().st_size))
    report = oddear("models", "verify", *flags(taught), status=1).stdout
    damaged.unlink()
    failed = "".join(line for line in report.splitlines() if line.startswith("FAILED"))
    assert damaged.name in failed and "from torch" in failed and "is tagged" in failed

    weights.write_bytes(b"")
    with pytest.raises(ModelUnavailableError, match="delete that folder"):
        load_embedder(taught)


def test_other_checkpoints_are_refused_with_the_cause(checkpoint, scratch):
    import torch

    # Of the large weights only the shape matters here, and a broadcast zero has one.
    small = {
        name: torch.zeros(1).expand(value.shape) if "conv_block" in name and value.ndim else value
        for name, value in read_checkpoint(checkpoint)["model"].items()
    }
    causes = {
        "holds no named weights": [1, 2],
        "has no bn0.bias": {name: v for name, v in small.items() if name != "bn0.bias"},
        r"fc1.bias is \[3\], not \[2048\]": small | {"fc1.bias": torch.zeros(3)},
        "bn0.bias holds NaN": small | {"bn0.bias": torch.full([64], torch.nan)},
        "also has att_block.weight": small | {"att_block.weight": torch.zeros(3)},
        "for about 48 kHz": small | {MEL: small[MEL] * 32 / 48},
        "holds Python objects": {"model": small, "folder": scratch},
    }
    for cause, state in causes.items():
        with pytest.raises(OddearError, match=cause):
            read_weights(saved(state, scratch / "other.pth"))
    parallel = {f"module.{name}": value for name, value in small.items()}
    path = saved(parallel, scratch / "other.pth")
    assert MEL in read_weights(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(OddearError, match="cut short"):
        read_weights(path)


def test_a_failed_download_names_the_fixes(mirror, oddear, tmp_path):
    arguments = "--cache-dir", tmp_path, "--model-mirror", f"{mirror.url}/empty"
    done = oddear("models", "fetch", "panns-16k", *arguments, status=1, env={"HOME": str(tmp_path)})
    for words in (
        "answered 404",
        "--model-mirror",
        "--embedder texture",
        str(tmp_path / "downloads"),
    ):
        assert words in done.stderr
