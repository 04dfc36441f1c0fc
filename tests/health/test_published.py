import cv2
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from scipy import signal, special

from oddear.errors import OddearError
from oddear.health.head import Health
from oddear.health.published import spectrogram


def reference(second):
    _, _, stft = signal.stft(second, 16_000, nperseg=256, noverlap=192)
    image = np.clip((np.log10(np.abs(stft) + 1e-8) + 8) / 8, -1, 3).astype(np.float32)
    return cv2.resize(image, (64, 64), interpolation=cv2.INTER_AREA)


def linear_model(path, weights):
    """Has the published model's input and output, and weights that the test knows."""
    nodes = [
        helper.make_node("Flatten", ["spectrogram"], ["flat"]),
        helper.make_node("MatMul", ["flat", "weights"], ["logits"]),
    ]
    given = helper.make_tensor_value_info("spectrogram", TensorProto.FLOAT, ["batch", 1, 64, 64])
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", weights.shape[1]])
    known = [numpy_helper.from_array(weights.astype(np.float32), "weights")]
    graph = helper.make_graph(nodes, "nano", [given], [logits], known)
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path
    )
    return path


@pytest.fixture
def second():
    rng = np.random.default_rng(0)
    x = rng.normal(0, 0.02, 16_000) + 0.3 * np.sin(np.arange(16_000) ** 1.4 / 100)
    x[5000:6000] = 0
    return x.astype(np.float32)


def test_the_spectrogram_equals_scipy_and_opencv(second):
    assert np.abs(spectrogram(second, 16_000)[0] - reference(second.astype(float))).max() < 1e-5


def test_a_model_in_the_published_layout_drops_in(second, tmp_path):
    weights = np.random.default_rng(1).normal(0, 0.03, (4096, 6))
    health = Health(linear_model(tmp_path / "audio_health.onnx", weights))
    (row,) = health.read([(second[:, None], 16_000)])
    assert row[:6] == pytest.approx(special.expit(reference(second).ravel() @ weights), abs=1e-3)
    assert row[6] == 0
    assert health.version.startswith("audio-health-nano")


def test_a_model_with_other_outputs_is_refused(tmp_path):
    with pytest.raises(OddearError, match=r"tags\.onnx is not a health model"):
        Health(linear_model(tmp_path / "tags.onnx", np.zeros((4096, 527))))


@pytest.mark.parametrize("content", [None, b"", b"<html>Not found</html>"])
def test_a_missing_or_broken_model_is_refused(tmp_path, content):
    path = tmp_path / "head.onnx"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(OddearError, match=r"head\.onnx"):
        Health(path)
