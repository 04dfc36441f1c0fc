"""AudioSep with seeded weights, against numbers from its authors' code with the same weights."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import soundfile

from benchmarks.separation_weights import mixture, seeded
from oddear.embed.cache import sha256_of
from oddear.embed.settings import ModelSettings
from oddear.errors import ModelUnavailableError, OddearError
from oddear.separate import choose
from oddear.separate.choose import converted, load_separator

pytestmark = pytest.mark.torch

UPSTREAM = json.loads(Path(__file__).with_name("upstream.json").read_text(encoding="utf-8"))
QUERY = "a dog eating"


@pytest.fixture(scope="module")
def tokenizer():
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache("FacebookAI/roberta-base", "tokenizer.json")
    if not isinstance(path, str):
        pytest.skip("needs RoBERTa's tokenizer, which `make test-torch` downloads")
    return Path(path)


@pytest.fixture(scope="module")
def state():
    import torch

    from oddear.separate.network import Network
    from oddear.separate.text import TextEncoder

    with torch.device("meta"):
        shapes = Network().state_dict(), TextEncoder().state_dict()
    return seeded("ss_model.", shapes[0]) | seeded("query_encoder.model.", shapes[1])


@pytest.fixture(scope="module")
def checkpoint(state, tmp_path_factory):
    """Laid out as Lightning saves one, with a key from each part that separating does not use."""
    import torch

    path = tmp_path_factory.mktemp("served") / choose.CHECKPOINT.name
    training = {
        "epoch": 9,
        "pytorch-lightning_version": "2.0.0",
        "optimizer_states": [{"state": {0: {"exp_avg": torch.ones(3)}}}],
        "lr_schedulers": [{"lr_lambdas": [{}]}],
    }
    unused = dict.fromkeys(UPSTREAM["unused"], torch.zeros(1))
    torch.save(training | {"state_dict": state | unused}, path)
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def mirror(checkpoint):
    handler = partial(SimpleHTTPRequestHandler, directory=checkpoint.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def cache(checkpoint, tokenizer, mirror, tmp_path_factory):
    """After a first use, with the seeded checkpoint downloaded as if it were the official one."""
    folder = tmp_path_factory.mktemp("cache")
    size, digest = checkpoint.stat().st_size, sha256_of(checkpoint)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(choose, "CHECKPOINT", replace(choose.CHECKPOINT, size=size, sha256=digest))
        load_separator(QUERY, None, folder, mirror)
        shutil.rmtree(folder / "downloads")
        load_separator(QUERY, None, folder, f"{mirror}/nothing")  # The graph alone is enough.
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def separator(checkpoint, cache):
    return load_separator(QUERY, checkpoint, cache)


@pytest.fixture(scope="module")
def modules(checkpoint):
    from oddear.separate.weights import load_weights

    return load_weights(checkpoint)


@pytest.fixture(scope="module")
def encode(modules, tokenizer):
    from oddear.separate.text import tokenize

    return lambda query: modules[1](tokenize(query, tokenizer))


@pytest.fixture
def flags(checkpoint, cache):
    return ["--separate", QUERY, "--separator", checkpoint, "--cache-dir", cache]


def error_against_upstream(waveform):
    places = np.linspace(0, len(waveform) - 1, 200).astype(int)
    return np.abs(waveform[places] - UPSTREAM["waveforms"][str(len(waveform))]).max()


def test_the_weights_have_upstreams_names_and_shapes(state):
    layout = sorted((name, list(value.shape)) for name, value in state.items())
    digest = hashlib.sha256(json.dumps(layout).encode()).hexdigest()
    assert {"count": len(layout), "sha256": digest} == UPSTREAM["used"]


@pytest.mark.parametrize("query", UPSTREAM["queries"])
def test_the_query_vector_is_upstreams(encode, query):
    assert np.abs(encode(query).numpy()[::8] - UPSTREAM["queries"][query]).max() < 1e-5


@pytest.mark.parametrize("samples", [3000, 20_479, 64_000])
def test_the_graph_gives_upstreams_waveform(separator, samples):
    assert error_against_upstream(separator.target(mixture(samples)[None])[0]) < 1e-4


def test_the_torch_network_gives_upstreams_waveform(modules, encode):
    import torch

    waveform = modules[0](torch.from_numpy(mixture(3000))[None], encode(QUERY))[0]
    assert error_against_upstream(waveform.numpy()) < 1e-4


def test_a_blocks_target_depends_on_no_other_block_or_thread(separator):
    blocks = mixture(6000).reshape(2, -1)
    with ThreadPoolExecutor(2) as pool:
        apart = np.concatenate(list(pool.map(separator.target, blocks[:, None])))
    assert np.array_equal(separator.target(blocks), apart)


def test_silence_one_sample_and_absurd_levels_are_separated(separator):
    silent, loud = separator.target(np.stack([np.zeros(3000, np.float32), 1e6 * mixture(3000)]))
    assert not silent.any()
    assert np.isfinite(loud).all()
    assert np.isfinite(separator.target(np.full((1, 1), 0.5, np.float32))).all()


def test_a_converted_graph_serves_without_torch_however_the_query_is_spaced(checkpoint, cache):
    script = """if True:
        import pathlib, sys
        sys.modules.update(dict.fromkeys(["torch", "transformers", "tokenizers", "onnx"]))
        from oddear.separate.choose import load_separator
        print(load_separator(" a  dog eating ", *map(pathlib.Path, sys.argv[1:])).query)
        load_separator("a cat", *map(pathlib.Path, sys.argv[1:]))"""
    command = [sys.executable, "-c", script, checkpoint, cache]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == f"{QUERY}\n"
    assert "pip install '.[separate]'" in done.stderr
    assert [query for query, _ in converted(ModelSettings(cache_dir=cache))] == [QUERY]


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("ss_model.film.encoder_block1->conv_block1->beta1.weight", None, "is missing"),
        ("query_encoder.model.text_branch.pooler.dense.bias", None, "is missing"),
        ("ss_model.base.encoder_block8.conv.weight", [1], "is not part of the network"),
        ("ss_model.base.bn0.weight", [513], r"is not a tensor of shape \[1025\]"),
    ],
)
def test_a_checkpoint_that_differs_by_one_weight_is_refused(state, tmp_path, name, shape, message):
    import torch

    from oddear.separate.weights import load_weights

    shapes = {key: value.shape for key, value in state.items()} | {name: shape}
    small = {key: torch.zeros(()).expand(size) for key, size in shapes.items() if size is not None}
    torch.save({"state_dict": small}, tmp_path / "other.ckpt")
    with pytest.raises(OddearError, match=f"not an AudioSep checkpoint: {name} {message}$"):
        load_weights(tmp_path / "other.ckpt")


def test_another_models_checkpoint_is_refused(tmp_path):
    import torch

    from oddear.separate.weights import load_weights

    torch.save({"model": {"fc1.bias": torch.zeros(1)}}, tmp_path / "cnn14.pth")
    with pytest.raises(OddearError, match="has no state_dict"):
        load_weights(tmp_path / "cnn14.pth")


def test_conversion_refuses_a_graph_that_disagrees(checkpoint, tokenizer, tmp_path, monkeypatch):
    from oddear.separate import convert, graph

    monkeypatch.setattr(graph, "SLOPE", 0.011)
    with pytest.raises(OddearError, match="disagrees with torch"):
        convert.convert(checkpoint, tokenizer, QUERY, tmp_path / "graph.onnx")


def test_the_self_check_passes_a_sound_graph_and_finds_a_damaged_one(
    oddear, flags, cache, modules, encode, tmp_path
):
    from oddear.separate.convert import compare

    said = oddear("models", "verify", "texture", *flags).stdout
    assert 0 < float(re.search(r"AudioSep for .* is (\S+) from torch", said)[1]) < 1e-4

    folder = shutil.copytree(converted(ModelSettings(cache_dir=cache))[0][1], tmp_path / "copy")
    with (folder / "audiosep.weights").open("r+b") as file:
        file.seek(-20_000_000, os.SEEK_END)
        file.write(bytes(1_000_000))
    with pytest.raises(OddearError, match="disagrees with torch"):
        compare(modules[0], encode(QUERY), folder / "audiosep.onnx")
    (folder / "audiosep.weights").unlink()
    with pytest.raises(OddearError, match="is damaged; delete"):
        compare(modules[0], encode(QUERY), folder / "audiosep.onnx")


def test_a_download_with_another_hash_is_refused_with_the_fixes(mirror, tmp_path):
    with pytest.raises(ModelUnavailableError, match=r"published SHA-256.*--separator FILE"):
        load_separator(QUERY, None, tmp_path, mirror)
    assert not [path for path in tmp_path.rglob("[!.]*") if path.is_file()]


def test_the_command_writes_tracks_that_add_up_to_the_file(oddear, flags, separator, tmp_path):
    audio = np.stack([mixture(3000), mixture(6000)[3000:]], axis=1)
    soundfile.write(tmp_path / "a: meal.wav", audio, 32_000, "FLOAT")
    done = oddear("separate", "a: meal.wav", "-o", "out", *flags, cwd=tmp_path)
    assert done.stdout.splitlines() == ["out/a: meal.target.wav", "out/a: meal.residual.wav"]
    (residual, rate), (target, _) = map(soundfile.read, sorted((tmp_path / "out").iterdir()))
    assert rate == 32_000
    assert error_against_upstream(target[:, 0]) < 1e-4
    assert np.abs(target + residual - audio).max() < 1e-6

    again = oddear("separate", "a: meal.wav", "-o", "out", *flags, cwd=tmp_path, status=1)
    assert "--overwrite" in again.stderr


def test_scan_judges_both_tracks_and_the_raw_audios_health(oddear, flags, separator, tmp_path):
    for name, audio in {"clean": mixture(64_000), "offset": mixture(64_000) + 0.3}.items():
        soundfile.write(tmp_path / f"{name}.wav", audio, 32_000)
    plain = ["scan", tmp_path, "--embedder", "texture", "--format", "jsonl"]
    apart, mixed = (
        sorted(map(json.loads, oddear(*plain, *more).stdout.splitlines()), key=lambda e: e["file"])
        for more in (flags, [])
    )
    assert [set(event["tracks"]) for event in apart] == [{"target", "residual"}] * 2
    assert apart[0]["models"]["separate"] == QUERY
    assert apart[0]["models"]["separator"] == separator.version
    assert "dc_offset" in apart[1]["faults"]
    assert [event["seconds"] for event in apart] == [event["seconds"] for event in mixed]


def test_the_demos_worker_separates(oddear, flags, separator, tmp_path):
    soundfile.write(tmp_path / "a.wav", mixture(64_000), 32_000)
    event = json.loads(oddear("demo", tmp_path / "a.wav", "--format", "jsonl", *flags).stdout)
    assert set(event["tracks"]) == {"target", "residual"}
    assert event["models"]["separator"] == separator.version
