import numpy as np
import pytest

from benchmarks.panns_oracle import varied_windows
from oddear.embed.choose import load_embedder
from oddear.embed.settings import EmbedSettings
from oddear.errors import ModelUnavailableError

pytestmark = pytest.mark.torch


def small_clap(folder, fused=False, seed=0):
    import torch
    import transformers

    torch.manual_seed(seed)
    text = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": 9}
    audio = {
        "patch_embeds_hidden_size": 8,
        "hidden_size": 64,
        "depths": [1, 1, 1, 1],
        "num_attention_heads": [1, 1, 2, 2],
        "enable_fusion": fused,
        "fusion_type": "aff_2d" if fused else None,
    }
    config = transformers.ClapConfig(text_config=text, audio_config=audio, projection_dim=24)
    model = transformers.ClapModel(config).eval()
    features = transformers.ClapFeatureExtractor(truncation="fusion" if fused else "rand_trunc")
    model.save_pretrained(folder)
    features.save_pretrained(folder)
    return model, features


def load(folder):
    return load_embedder(EmbedSettings(embedder="clap", clap_model=str(folder), cache_dir=folder))


def test_vectors_are_the_librarys_own(tmp_path):
    model, features = small_clap(tmp_path)
    clap, windows = load(tmp_path), varied_windows(5, 96_000)
    inputs = features(list(windows), sampling_rate=48_000, return_tensors="pt")
    expected = model.audio_projection(model.audio_model(**inputs).pooler_output).detach().numpy()
    assert (clap.name, clap.rate, expected.shape) == ("clap", 48_000, (5, 24))
    assert clap.embed(windows).vectors == pytest.approx(expected, abs=1e-5)
    assert expected[::-1] != pytest.approx(expected, abs=1e-4)


def test_a_fused_model_gives_a_window_the_same_vector_in_any_batch(tmp_path):
    small_clap(tmp_path, fused=True)
    clap, windows = load(tmp_path), varied_windows(3, 96_000)
    alone = np.concatenate([clap.embed(window[None]).vectors for window in windows])
    assert clap.embed(windows).vectors == pytest.approx(alone, abs=1e-5)


def test_the_version_follows_the_weights(tmp_path):
    for name, seed in ("a", 0), ("b", 0), ("c", 1):
        small_clap(tmp_path / name, seed=seed)
    a, b, c = (load(tmp_path / name).version for name in "abc")
    assert a == b != c


def test_a_model_with_a_weight_missing_or_none_at_all_is_refused(tmp_path):
    with pytest.raises(ModelUnavailableError, match="cannot load --clap-model"):
        load(tmp_path)
    model, _ = small_clap(tmp_path)
    state = {k: v for k, v in model.state_dict().items() if k != "audio_projection.linear2.bias"}
    model.save_pretrained(tmp_path, state_dict=state)
    with pytest.raises(ModelUnavailableError, match=r"no weight audio_projection\.linear2\.bias"):
        load(tmp_path)
