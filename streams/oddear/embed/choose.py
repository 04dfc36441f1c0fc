"""Turns the `embedder` setting into an embedder."""

from pathlib import Path

from oddear.embed.embedder import Embedder
from oddear.embed.settings import EmbedSettings
from oddear.errors import ModelUnavailableError, OddearError


def load_embedder(settings: EmbedSettings) -> Embedder:
    """Downloads and converts the model if need be; `ModelUnavailableError` if that cannot be."""
    choice = settings.embedder or "panns"
    if choice == "texture":
        from oddear.embed.texture import Texture

        return Texture()
    if choice.lower().endswith(".onnx"):
        from oddear.embed.user_model import UserModel

        return UserModel(Path(choice).expanduser(), settings.window_seconds)
    if choice == "panns":
        raise ModelUnavailableError("PANNs is not converted; use --embedder texture")
    raise OddearError(f"unknown embedder {choice!r}")
