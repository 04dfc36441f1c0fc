"""Judging files, with no broker."""

import logging
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from oddear.detect.settings import DetectSettings
from oddear.embed.settings import EmbedSettings
from oddear.health.head import Health
from oddear.pipeline.check import Checkup, check_files
from oddear.pipeline.events import Event
from oddear.pipeline.files import Observer, audio_files
from oddear.pipeline.models import load_models_or_texture
from oddear.pipeline.scan import scan_files
from oddear.pipeline.settings import HealthSettings, SeparateSettings, TrackSettings
from oddear.settings import refuse_unknown

__all__ = ["Checkup", "check", "scan"]

_log = logging.getLogger("oddear")

type AnyPath = str | PathLike[str]
type Paths = AnyPath | Iterable[AnyPath]

_OBSERVER = Observer(unreadable=lambda error: _log.warning("skipped %s", error))


def scan(
    paths: Paths, *, online: bool = False, baseline: Paths = (), **settings: Any
) -> list[Event]:
    """Judges files and folders as `oddear scan` does. An unreadable file is logged and skipped."""
    models = EmbedSettings, HealthSettings, SeparateSettings, DetectSettings, TrackSettings
    refuse_unknown(settings, [name for model in models for name in model.model_fields])
    files, known_good = audio_files(_paths(paths)), _paths(baseline)
    detect, tracks = DetectSettings.pick(settings), TrackSettings.pick(settings)
    listener = load_models_or_texture(
        EmbedSettings.pick(settings),
        HealthSettings.pick(settings),
        SeparateSettings.pick(settings),
        _log.warning,
    )
    known_good = audio_files(known_good) if known_good else []
    return list(scan_files(listener, files, known_good, detect, tracks, _OBSERVER, online=online))


def check(paths: Paths, *, health_model: AnyPath | None = None) -> list[Checkup]:
    """Every fault heard in each file. An unreadable file is logged and skipped."""
    health = Health(None if health_model is None else Path(health_model))
    return list(check_files(health, audio_files(_paths(paths)), _OBSERVER))


def _paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | PathLike) else [Path(path) for path in paths]
