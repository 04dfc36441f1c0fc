"""Which model embeds the audio, in what windows, and where models are kept."""

from pathlib import Path
from typing import Self

from platformdirs import user_cache_path
from pydantic import Field, field_validator, model_validator

from oddear.settings import Settings


class ModelSettings(Settings):
    cache_dir: Path = Field(default_factory=lambda: user_cache_path("oddear"))
    """Where downloaded and converted models are kept."""

    model_mirror: str | None = Field(default=None, pattern=r"^https?://")
    """The URL of a folder that holds the published model files, in place of their publishers."""

    @property
    def hub_dir(self) -> Path:
        return self.cache_dir / "hub"

    @field_validator("cache_dir")
    @classmethod
    def _expand_home(cls, path: Path) -> Path:
        return path.expanduser()


class EmbedSettings(ModelSettings):
    embedder: str | None = None
    """panns (the default), panns-16k, texture, clap, or the path of a CNN14 .pth or a .onnx."""

    clap_model: str = "laion/clap-htsat-unfused"
    """The model that `--embedder clap` loads: a name on Hugging Face, or a folder."""

    window_seconds: float = Field(default=2, ge=0.5, le=10)
    """The length of audio that each embedding describes."""

    hop_seconds: float = Field(default=1, ge=0.1)
    """The time from the start of one window to the start of the next."""

    @model_validator(mode="after")
    def _leave_no_audio_out(self) -> Self:
        if self.hop_seconds > self.window_seconds:
            raise ValueError(
                f"--hop-seconds ({self.hop_seconds:g}) exceeds --window-seconds "
                f"({self.window_seconds:g}), so the audio between windows would go unheard"
            )
        return self
