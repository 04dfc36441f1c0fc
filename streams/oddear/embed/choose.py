"""Turns the `embedder` setting into an embedder, importing only the one chosen."""

from pathlib import Path

from oddear.embed.embedder import Embedder
from oddear.embed.isolated import require
from oddear.embed.panns.published import CHECKPOINTS
from oddear.embed.settings import EmbedSettings
from oddear.errors import ModelUnavailableError, OddearError

NAMES = (*CHECKPOINTS, "texture", "clap")


def chosen(settings: EmbedSettings) -> str:
    """One of `NAMES`, or the path of a `.pth` or `.onnx` file that exists."""
    choice = settings.embedder or "panns"
    if choice.lower() in NAMES:
        return choice.lower()
    path = Path(choice).expanduser()
    if path.suffix.lower() not in (".pth", ".onnx"):
        raise OddearError(
            f"--embedder is {choice!r}; it takes {', '.join(NAMES)}, a CNN14 .pth or a .onnx file"
        )
    if not path.is_file():
        raise OddearError(f"--embedder: there is no file {path}")
    return str(path)


def is_cnn14(choice: str) -> bool:
    return choice in CHECKPOINTS or choice.lower().endswith(".pth")


def load_embedder(settings: EmbedSettings) -> Embedder:
    """Downloads and converts the model if need be; `ModelUnavailableError` if that cannot be."""
    choice = chosen(settings)
    if is_cnn14(choice):
        from oddear.embed.panns.load import load_cnn14

        try:
            return load_cnn14(choice, settings)
        except ModelUnavailableError as error:
            raise ModelUnavailableError(
                f"PANNs is not available: {error}. `--embedder texture` needs no model."
            ) from error
    if choice == "texture":
        from oddear.embed.texture import Texture

        return Texture()
    if choice == "clap":
        require("clap", "torch", "transformers")
        from oddear.embed.clap import Clap

        return Clap(settings.clap_model, settings.hub_dir)
    from oddear.embed.user_model import UserModel

    return UserModel(Path(choice), settings.window_seconds)
