"""Loads the models that the settings name."""

from oddear.embed.choose import load_embedder
from oddear.embed.settings import EmbedSettings
from oddear.embed.texture import Texture
from oddear.errors import OddearError
from oddear.health.head import Health
from oddear.pipeline.listener import Listener
from oddear.pipeline.settings import HealthSettings, SeparateSettings
from oddear.separate.choose import load_separator


def load_models(
    embed: EmbedSettings, health: HealthSettings, separate: SeparateSettings
) -> Listener:
    """`texture` is always scored, beside the chosen embedder."""
    if separate.separator and not separate.separate:
        raise OddearError('--separator needs --separate "TEXT", which describes the target sound')
    head, chosen, separator = Health(health.health_model), load_embedder(embed), None
    if separate.separate:
        separator = load_separator(
            separate.separate, separate.separator, embed.cache_dir, embed.model_mirror
        )
    embedders = [chosen] if isinstance(chosen, Texture) else [Texture(), chosen]
    return Listener(head, embedders, embed.window_seconds, embed.hop_seconds, separator)
