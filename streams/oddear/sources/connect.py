"""Opens standard input, a microphone, or an RTSP or HTTP stream."""

import os
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import av

from oddear.audio.decode import Audio
from oddear.audio.limits import check_layout
from oddear.errors import BadAudioError, OddearError
from oddear.kafka.sender import LIVE_CHUNK_SECONDS
from oddear.sources.pipe import Feed, Pipe, decoded, has_header, raw
from oddear.sources.settings import SendSettings

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_MICROPHONE = re.compile(r"mic(:|$)")


class UnavailableError(OddearError):
    """A source is away, and may come back."""


@dataclass(frozen=True)
class Source:
    name: str
    """Safe to print: of a URL only the scheme, host and port, as the rest may hold secrets."""
    connect: Callable[[], AbstractContextManager[Feed]]


@dataclass(frozen=True)
class Layout:
    """What the user said of bare PCM, or asks of a microphone."""

    rate: int | None = None
    channels: int = 1
    encoding: str = "s16le"


def is_live(text: str) -> bool:
    return text == "-" or bool(_URL.match(text) or _MICROPHONE.match(text))


def live_source(text: str, layout: Layout, settings: SendSettings) -> Source:
    if text == "-":
        return Source("stdin", partial(_standard_input, layout))
    if not _URL.match(text):
        return Source(text, partial(_microphone, text.partition(":")[2], layout))
    try:
        url = urlsplit(text)
        # An unescaped / ? or # in a password would make part of it look like the host and port.
        sound = url.hostname and url.port != 0 and ("@" in url.netloc or "@" not in text)
        sound = sound and not ("@" in url.path + url.fragment and "@" in url.netloc)
    except ValueError:
        sound = False
    if not sound:
        raise OddearError(
            "the source's URL is not valid; percent-encode any @ / ? or # in its password or path"
        )
    host = url.netloc.rpartition("@")[2]
    name, user, password = f"{url.scheme}://{host}", url.username, unquote(url.password or "")
    if settings.source_password is not None and not password:
        password = settings.source_password.get_secret_value()
    login = None if user is None else (unquote(user), password)
    if url.scheme in ("http", "https"):
        return Source(name, partial(_http, url._replace(netloc=host).geturl(), login, settings))
    if url.scheme == "rtsp":
        signed = f"{quote(login[0], safe='')}:{quote(login[1], safe='')}@{host}" if login else host
        return Source(name, partial(_rtsp, url._replace(netloc=signed).geturl(), settings))
    raise OddearError(f"{name}: use rtsp, http or https, or pipe the stream in from ffmpeg")


@contextmanager
def _standard_input(layout: Layout) -> Iterator[Feed]:
    # Unbuffered, since a thread that waits in a buffered read keeps Python from exiting.
    pipe = Pipe(iter(partial(os.read, sys.stdin.fileno(), 2**16), b""))
    if not pipe.head():
        raise BadAudioError("it is empty")
    if layout.rate is not None and not has_header(pipe):
        check_layout(layout.rate, layout.channels)
        yield raw(pipe, layout.rate, layout.channels, layout.encoding)
    elif has_header(pipe):
        with decoded(pipe, endless=None) as feed:
            yield feed
    else:
        # A guess would now and then take PCM for MP3.
        raise BadAudioError(
            "it has no WAV, FLAC or Ogg header; for bare PCM give --rate, --channels and --encoding"
        )


@contextmanager
def _http(url: str, login: tuple[str, str] | None, settings: SendSettings) -> Iterator[Feed]:
    """Not through FFmpeg, which checks no certificate and lets a playlist name other addresses."""
    import httpx

    try:
        with httpx.Client(timeout=settings.stall_seconds, follow_redirects=True) as client:
            request = client.build_request("GET", url, headers={"Accept-Encoding": "identity"})
            response = client.send(request, stream=True, auth=login)
            if login and "digest" in response.headers.get("WWW-Authenticate", "").lower():
                response.close()
                response = client.send(request, stream=True, auth=httpx.DigestAuth(*login))
            if not response.is_success:
                refused = response.status_code in (401, 403)
                raise (OddearError if refused else UnavailableError)(
                    f"it answered {response.status_code} {response.reason_phrase}"
                )
            endless = "Content-Length" not in response.headers
            with decoded(Pipe(response.iter_bytes()), endless) as feed:
                yield feed
    except httpx.InvalidURL:
        raise OddearError("its URL is not valid") from None
    except httpx.HTTPError as error:
        raise UnavailableError(str(error) or type(error).__name__) from None


def _rtsp(url: str, settings: SendSettings) -> AbstractContextManager[Feed]:
    # Over UDP, lost packets would shorten the audio and leave no mark.
    options = {
        "rtsp_transport": "tcp",
        "allowed_media_types": "audio",
        "protocol_whitelist": "tcp",
        "timeout": str(round(settings.stall_seconds * 1e6)),
    }
    return _device(url, "rtsp", options, timeout=settings.stall_seconds)


def _microphone(name: str, layout: Layout) -> AbstractContextManager[Feed]:
    if sys.platform == "darwin":
        return _device(f":{name or 'default'}", "avfoundation", {})
    if sys.platform == "win32":
        return _device(f"audio={name}", "dshow", {})
    # PyAV's own copy of ALSA would look under /tmp, where it was built.
    libraries = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}"
    os.environ.setdefault("ALSA_CONFIG_DIR", "/usr/share/alsa")
    os.environ.setdefault("ALSA_PLUGIN_DIR", f"{libraries}/alsa-lib")
    options = {
        "sample_rate": str(layout.rate or 48_000),
        "ch_layout": f"{layout.channels}c",
    }
    return _device(name or "default", "alsa", options)


@contextmanager
def _device(address: str, kind: str, options: dict[str, str], **extra: Any) -> Iterator[Feed]:
    try:
        container = av.open(address, "r", format=kind, container_options=options, **extra)
    except av.FFmpegError as error:
        # The error's own text quotes the address, password and all.
        refused = isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError)
        stalled = isinstance(error, av.ExitError)
        cause = "timed out" if stalled else error.strerror
        raise (OddearError if refused else UnavailableError)(cause) from None
    with container:
        audio = Audio(container, "unset")
        blocks = audio.blocks(LIVE_CHUNK_SECONDS)
        yield Feed(audio.rate, audio.channels, audio.encoding, blocks, endless=True)
