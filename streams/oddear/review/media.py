"""Serves a clip's audio and spectrogram, whole or as either of its separated tracks."""

import re
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

import numpy as np
from fastapi import APIRouter, Request, Response

from oddear.pipeline.events import Track
from oddear.review.clips import get_clip
from oddear.review.sound import EXPIRED, from_flac, to_flac
from oddear.review.source import GoneError, Source
from oddear.review.spectrogram import draw
from oddear.review.store import Store
from oddear.separate.separator import Separator
from oddear.separate.stream import split

_SIZES = {"small": (480, 96), "large": (1200, 256)}
_RANGE = re.compile(r"bytes=(\d{0,18})-(\d{0,18})")


class Media:
    """Holds the last few clips in memory: a player and its picture each ask more than once."""

    def __init__(self, store: Store, source: Source, separator: Callable[[str], Separator]) -> None:
        self._store, self._source, self._separator = store, source, separator
        self._mix = lru_cache(16)(self._read)
        self._tracks = lru_cache(4)(self._separate)
        self._separating = threading.Lock()
        self.routes = APIRouter()
        self.routes.get("/audio")(self.audio)
        self.routes.get("/spectrogram")(self.spectrogram)

    def audio(self, request: Request, id: str, track: Track = "mix") -> Response:
        return _in_range(self._flac(id, track), request.headers.get("range", ""))

    def spectrogram(
        self, id: str, track: Track = "mix", size: Literal["small", "large"] = "large"
    ) -> Response:
        samples, rate = from_flac(self._flac(id, track))
        return Response(draw(samples.mean(axis=1), rate, *_SIZES[size]), media_type="image/png")

    def clear(self) -> None:
        self._mix.cache_clear()
        self._tracks.cache_clear()

    def _flac(self, event_id: str, track: Track) -> bytes:
        with self._store.read() as db:
            clip = get_clip(db, event_id)
        if clip.expired:
            raise GoneError(EXPIRED)
        if track == "mix":
            return self._mix(event_id)
        if (query := clip.event.models.get("separate")) is None:
            raise GoneError("This clip was judged whole, without --separate.")
        with self._separating:  # Both tracks come of one run, and it is slow.
            return self._tracks(event_id, query, clip.event.models.get("separator"))[track]

    def _read(self, event_id: str) -> bytes:
        with self._store.read() as db:
            clip = get_clip(db, event_id)
        return self._source.flac(clip)

    def _separate(self, event_id: str, query: str, version: str | None) -> dict[Track, bytes]:
        samples, rate = from_flac(self._mix(event_id))
        separator = self._separator(query)
        if separator.version != version:
            raise GoneError("Other weights separated this clip. Name them with --separator.")
        mono = samples.mean(axis=1, keepdims=True)
        target, residual = map(np.concatenate, zip(*split(separator, [mono], rate), strict=True))
        return {"target": to_flac(target, rate), "residual": to_flac(residual, rate)}


def _in_range(flac: bytes, header: str) -> Response:
    """A browser seeks only in audio whose server honours Range."""
    size, headers = len(flac), {"Accept-Ranges": "bytes", "Content-Type": "audio/flac"}
    if not (asked := _RANGE.fullmatch(header)) or not any(asked.groups()):
        return Response(flac, headers=headers)
    first, last = asked.groups()
    start = int(first) if first else max(size - int(last), 0)
    end = min(int(last) + 1, size) if first and last else size
    if start >= end:
        return Response(status_code=416, headers={"Content-Range": f"bytes */{size}"})
    headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
    return Response(flac[start:end], 206, headers)
