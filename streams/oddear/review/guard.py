"""Keeps other sites, and people without the password, away from the audio and the labels."""

import base64
import hmac
import ipaddress
import time
from collections import deque
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LARGEST_BODY_BYTES = 4_000_000
GUESSES_PER_MINUTE = 10
_REMEMBERED_GUESSES = 10_000

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "media-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",  # Or a browser would keep audio past its deletion.
}


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, password: str | None) -> None:
        self._app = app
        self._password = password
        self._guesses: deque[tuple[float, str]] = deque(maxlen=_REMEMBERED_GUESSES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        request = Request(scope)
        if request.scope["path"] == "/healthz":
            refusal: Response | None = PlainTextResponse("ok")
        else:
            refusal = _from_elsewhere(request) or self._stranger(request) or _bad_body(request)
        await (refusal or self._app)(scope, receive, send_with_headers)

    def _stranger(self, request: Request) -> Response | None:
        if self._password is None:
            # A site can point its own name at 127.0.0.1, but the browser still sends that name.
            if is_loopback(_host_name(request.headers.get("host", ""))):
                return None
            return PlainTextResponse("With no password, this site answers only as localhost.", 403)
        if credentials := request.headers.get("authorization"):
            client = request.client.host if request.client else ""
            while self._guesses and self._guesses[0][0] < time.monotonic() - 60:
                self._guesses.popleft()
            if sum(who == client for _, who in self._guesses) >= GUESSES_PER_MINUTE:
                return PlainTextResponse("Too many wrong passwords. Wait a minute.", 429)
            if hmac.compare_digest(_password_in(credentials), self._password.encode()):
                return None
            self._guesses.append((time.monotonic(), client))
        challenge = {"WWW-Authenticate": 'Basic realm="oddear review", charset="UTF-8"'}
        return PlainTextResponse("Give the review password, with any user name.", 401, challenge)


def _from_elsewhere(request: Request) -> Response | None:
    """Another port of localhost is `same-site`, and is elsewhere too. A link to a page is fine."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        followed_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
        ours = site in ("same-origin", "none") or followed_link
    else:  # Browsers send no Sec-Fetch headers over plain HTTP, except to loopback.
        origin = headers.get("origin")
        ours = origin is None or origin.partition("://")[2] == headers.get("host")
    return None if ours else PlainTextResponse("Other sites may not use this one.", 403)


def _bad_body(request: Request) -> Response | None:
    if request.method != "POST":
        return None
    # A form cannot send JSON, and another site's script would first have to ask.
    if request.headers.get("content-type", "").partition(";")[0] != "application/json":
        return PlainTextResponse("Send application/json.", 415)
    if "transfer-encoding" in request.headers:
        return PlainTextResponse("Send a Content-Length.", 411)
    if int(request.headers.get("content-length", 0)) > LARGEST_BODY_BYTES:
        return PlainTextResponse(f"Send at most {LARGEST_BODY_BYTES:,} bytes.", 413)
    return None


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


def _password_in(credentials: str) -> bytes:
    try:
        return base64.b64decode(credentials.partition(" ")[2]).partition(b":")[2]
    except ValueError:
        return b""
