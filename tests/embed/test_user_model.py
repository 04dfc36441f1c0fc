import numpy as np
import onnx
import onnxruntime
import pytest
import soundfile
from pydantic import ValidationError

from oddear.embed.choose import load_embedder
from oddear.embed.settings import EmbedSettings
from oddear.errors import ModelUnavailableError, OddearError


def write_model(
    path,
    takes="float[batch, 16000] waveform",
    gives="embedding",
    step="Identity(first)",
    rate="8000",
    width=4,
):
    """An embedder whose vector is a window's first samples."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 18]>
        embedder ({takes}) => (float[rows, columns] {gives})
        <int64[1] start = {{0}}, int64[1] end = {{{width}}}, int64[1] axis = {{1}}> {{
            first = Slice({takes.split()[-1]}, start, end, axis)
            {gives} = {step}
        }}""")
    onnx.helper.set_model_props(model, {"sample_rate": rate} if rate else {})
    onnx.save(model, path)
    return path


def load(path):
    return load_embedder(EmbedSettings(embedder=str(path)))


@pytest.mark.parametrize("shape", ["batch, 16000", "batch, samples", "1, 16000"])
def test_a_fitting_model_embeds_any_number_of_windows(shape, tmp_path):
    model = load(write_model(tmp_path / "Mine.ONNX", f"float[{shape}] waveform"))
    windows = np.random.default_rng(0).random((19, 16_000), np.float32)
    assert model.rate == 8000
    assert np.array_equal(model.embed(windows).vectors, windows[:, :4])


def test_the_version_follows_the_file_and_not_its_name(tmp_path):
    a, b = (load(write_model(tmp_path / name)) for name in ("a.onnx", "b.onnx"))
    c = load(write_model(tmp_path / "a.onnx", width=5))
    assert (a.name, a.version) == (b.name, b.version) != (c.name, c.version)


def test_the_version_follows_weights_kept_beside_the_file(tmp_path):
    versions = set()
    for value in 1, 2:
        (folder := tmp_path / str(value)).mkdir()
        model = onnx.load(write_model(folder / "a.onnx"))
        model.graph.node[-1].CopyFrom(onnx.helper.make_node("Add", ["first", "w"], ["embedding"]))
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(4, value, "f4"), "w"))
        onnx.save(
            model, folder / "a.onnx", save_as_external_data=True, location="w", size_threshold=0
        )
        versions.add(load(folder / "a.onnx").version)
    assert (tmp_path / "1/a.onnx").read_bytes() == (tmp_path / "2/a.onnx").read_bytes()
    assert len(versions) == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rate": None}, "no `sample_rate`"),
        ({"rate": "16 kHz"}, "`sample_rate` is '16 kHz'"),
        ({"takes": "float[batch, 16000] audio"}, "its inputs are .*audio"),
        ({"takes": "float[batch, 8000] waveform"}, "try --window-seconds 1"),
        ({"takes": "float[4, 16000] waveform"}, "fixed at 4"),
        ({"gives": "logits"}, "its outputs are .*logits"),
        ({"step": "Transpose(first)"}, r"gives \[4, 2\] for 2 windows"),
        ({"step": "Reciprocal(first)"}, "NaN or infinity"),
        ({"width": 1}, "gives 1 dimensions"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_with_the_cause(change, cause, tmp_path):
    with pytest.raises(OddearError, match=cause) as refusal:
        load(write_model(tmp_path / "mine.onnx", **change))
    assert "mine.onnx" in str(refusal.value)


def test_a_mistaken_choice_is_an_error_that_nothing_falls_back_from(tmp_path):
    (tmp_path / "text.onnx").write_text("version https://git-lfs")
    causes = {"pans": "it takes panns", "no.pth": "no file", tmp_path / "text.onnx": "cannot load"}
    for choice, cause in causes.items():
        with pytest.raises(OddearError, match=cause) as refusal:
            load(choice)
        assert not isinstance(refusal.value, ModelUnavailableError)


def test_a_hop_longer_than_the_window_is_refused():
    with pytest.raises(ValidationError, match="would go unheard"):
        EmbedSettings(window_seconds=1, hop_seconds=2)


def test_the_embed_command_writes_yamnets_own_vectors(shared, oddear, tmp_path):
    model, file = shared / "models/yamnet.onnx", shared / "audio/machine/00.flac"
    done = oddear("embed", file, "-o", tmp_path / "out.npy", "--embedder", model)
    samples, rate = soundfile.read(file, dtype="float32")
    windows = np.lib.stride_tricks.sliding_window_view(samples, 2 * rate)[::rate]
    (expected,) = onnxruntime.InferenceSession(model).run(["embedding"], {"waveform": windows})
    assert np.load(tmp_path / "out.npy") == pytest.approx(expected, abs=1e-4)
    assert expected.shape == (9, 1024) and not done.stdout


def test_the_embed_command_keeps_an_old_output_when_the_input_is_not_audio(oddear, tmp_path):
    (tmp_path / "notes.wav").write_text("not audio")
    (output := tmp_path / "out.npy").write_text("earlier")
    done = oddear("embed", tmp_path / "notes.wav", "-o", output, "--embedder", "texture", status=1)
    assert "notes.wav" in done.stderr and output.read_text() == "earlier"
