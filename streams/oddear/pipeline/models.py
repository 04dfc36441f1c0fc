"""Loads the models that the settings name."""

from collections.abc import Callable

from oddear.embed.choose import load_embedder
from oddear.embed.embedder import Embedder
from oddear.embed.settings import EmbedSettings
from oddear.embed.texture import Texture
from oddear.errors import ModelUnavailableError, OddearError
from oddear.health.head import Health
from oddear.pipeline.listener import Listener
from oddear.pipeline.settings import HealthSettings, SeparateSettings
from oddear.separate.choose import load_separator


def load_models(
    embed: EmbedSettings, health: HealthSettings, separate: SeparateSettings
) -> Listener:
    return _listener(load_embedder(embed), embed, health, separate)


def _listener(
    chosen: Embedder, embed: EmbedSettings, health: HealthSettings, separate: SeparateSettings
) -> Listener:
    """`texture` is always scored, beside the chosen embedder."""
    if separate.separator and not separate.separate:
        raise OddearError('--separator needs --separate "TEXT", which describes the target sound')
    head, separator = Health(health.health_model), None
    if separate.separate:
        separator = load_separator(
            separate.separate, separate.separator, embed.cache_dir, embed.model_mirror
        )
    embedders = [chosen] if isinstance(chosen, Texture) else [Texture(), chosen]
    return Listener(head, embedders, embed.window_seconds, embed.hop_seconds, separator)


def load_models_or_texture(
    embed: EmbedSettings,
    health: HealthSettings,
    separate: SeparateSettings,
    say: Callable[[str], None],
) -> Listener:
    """For work that stores no baseline: with no embedder named and no PANNs, `texture` will do."""
    try:
        chosen = load_embedder(embed)
    except ModelUnavailableError as error:
        if embed.embedder:
            raise
        say(f"going on with --embedder texture, because {error}")
        chosen = Texture()
    return _listener(chosen, embed, health, separate)
