import base64
import io
import os
import socketserver
import ssl
import struct
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from itertools import islice

import numpy as np
import pytest
import soundfile

from benchmarks.processes import free_port, wait_for
from oddear.errors import OddearError
from oddear.kafka.reader import read_events
from oddear.sources.connect import Layout, UnavailableError, live_source
from oddear.sources.settings import SendSettings

PASSWORD = "hunter2"
LOGIN = "Basic " + base64.b64encode(f"cam:{PASSWORD}".encode()).decode()
RATE = 8_000


def saved(samples, kind="WAV", rate=RATE):
    soundfile.write(file := io.BytesIO(), samples, rate, format=kind)
    return file.getvalue()


def endless_wav(samples, rate=RATE):
    data = saved(samples, rate=rate)
    return data[:40] + b"\xff" * 4 + data[44:]


class Rtsp(socketserver.StreamRequestHandler):
    """Plays the server's next take as 16-bit RTP inside the connection."""

    DESCRIPTION = (
        "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=test\r\nt=0 0\r\n"
        f"m=audio 0 RTP/AVP 96\r\na=rtpmap:96 L16/{RATE}/1\r\na=control:track\r\n"
    )

    def handle(self):
        while request := self.rfile.readline().split():
            lines = iter(lambda: self.rfile.readline().decode().strip(), "")
            headers = dict(line.split(": ", 1) for line in lines)
            status, extra, body = "200 OK", "Session: 1", ""
            if headers.get("Authorization") != LOGIN:
                status, extra = "401 Unauthorized", 'WWW-Authenticate: Basic realm="test"'
            elif request[0] == b"DESCRIBE":
                extra, body = "Content-Type: application/sdp", self.DESCRIPTION
            elif request[0] == b"SETUP":
                extra += "\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1"
            head = f"RTSP/1.0 {status}\r\nCSeq: {headers['CSeq']}\r\n{extra}\r\n"
            self.wfile.write(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
            if request[0] == b"PLAY":
                return self.play()

    def play(self):
        for number, samples in enumerate(self.server.next_take().reshape(-1, 160)):
            packet = struct.pack(">BBHII", 0x80, 96, number, number * 160, 1)
            packet += samples.astype(">i2").tobytes()
            self.wfile.write(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
        self.server.after_take()


class Http(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] != LOGIN:
            return self.send_error(401)
        take = self.server.next_take()
        self.send_response(200)
        if self.server.length:
            self.send_header("Content-Length", self.server.length)
        self.end_headers()
        self.wfile.write(take if isinstance(take, bytes) else endless_wav(take))
        self.server.after_take()

    def log_message(self, *_):
        pass


class Camera(socketserver.ThreadingTCPServer):
    """Gives each connection a take, then hangs up or stalls. The last take always stalls."""

    daemon_threads = True

    def __init__(self, handler, takes, stall, length):
        super().__init__(("127.0.0.1", 0), handler)
        self.takes, self.stall, self.length = list(takes), stall, length
        self.ended, self.connections = threading.Event(), []

    def next_take(self):
        self.connections.append(time.monotonic())
        if not self.takes:
            self.ended.wait()
        return self.takes.pop(0)

    def after_take(self):
        if not self.length and (self.stall or not self.takes):
            self.ended.wait()

    def handle_error(self, *_):
        pass


@contextmanager
def camera(scheme, *takes, stall=False, length=None, tls=None):
    with Camera(Rtsp if scheme == "rtsp" else Http, takes, stall, length) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        server.url = f"{scheme}://cam:{PASSWORD}@127.0.0.1:{server.server_address[1]}/live"
        try:
            yield server
        finally:
            server.ended.set()
            server.shutdown()


def send_input(data, *flags):
    command = [sys.executable, "-m", "oddear", "send", "-", "--device", "d", *map(str, flags)]
    done = subprocess.run(command, input=data, capture_output=True)
    assert b"Traceback" not in done.stderr
    return done.returncode, done.stderr.decode()


@pytest.mark.parametrize("stall", [False, True], ids=["hangs up", "stalls"])
@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_a_stream_that_breaks_goes_on_as_one_clip_with_the_gap_marked(
    topic, start, noise, scheme, stall
):
    takes = noise[:48_000], noise[48_000:96_000]
    with camera(scheme, *takes, stall=stall) as server:
        sender = start("send", server.url, "--device", "d", "--stall-seconds", 2)
        topic.wait_for_records(48)
        assert sender.stop() == 0

    (_, before), (resumed, after) = topic.runs()
    np.testing.assert_array_equal(before, takes[0] / 2**15)
    np.testing.assert_array_equal(after, takes[1] / 2**15)
    gap_seconds = (resumed - len(before)) / RATE
    assert (1.5 if stall else 0.3) < gap_seconds < np.diff(server.connections)[0] + 0.1
    assert len({record.headers["clip"] for record in topic.records()}) == 1
    assert topic.records()[-1].headers["last"] == "1"
    assert "reconnecting" in sender.log()
    assert PASSWORD not in sender.log() + repr([record.headers for record in topic.records()])


def test_a_worker_reports_a_reconnection_as_a_dropout(kafka, topic, start, start_worker, noise):
    start_worker()
    with camera("rtsp", noise[:24_000], noise[24_000:48_000]) as server:
        sender = start("send", server.url, "--device", "d", "--stall-seconds", 2)
        topic.wait_for_records(24)
        assert sender.stop() == 0
    with read_events(kafka) as reader:
        [event] = wait_for(lambda: reader.poll(1), "the event")
    [gap] = event.gaps
    assert "dropout" in event.faults
    assert (gap.start_seconds, gap.end_seconds) == pytest.approx(
        (3, topic.runs()[1][0] / RATE), abs=0.01
    )


def test_a_stream_that_returns_at_another_rate_begins_a_new_clip(topic, start, noise):
    with camera("http", endless_wav(noise[:48_000]), endless_wav(noise, 16_000)) as server:
        sender = start("send", server.url, "--device", "d")
        topic.wait_for_records(50)
        assert sender.stop() == 0
    endings = [record.headers for record in topic.records() if "last" in record.headers]
    assert [headers["rate"] for headers in endings] == ["8000", "16000"]
    assert endings[0]["clip"] != endings[1]["clip"]


@pytest.mark.parametrize("kind", ["MP3", "OGG"])
def test_a_compressed_broadcast_is_decoded_as_it_comes(kind):
    tone = 0.5 * np.sin(np.arange(30 * 44_100) / 20)
    data = saved(tone, kind, 44_100) if kind == "MP3" else saved(tone[:441_000], kind, 44_100) * 3
    # A listener joins an MP3 broadcast in the middle of a frame; Ogg begins anew with each song.
    with (
        camera("http", data[1_001:] if kind == "MP3" else data) as server,
        live_source(server.url, Layout(), SendSettings()).connect() as feed,
    ):
        heard = np.concatenate(list(islice(feed.blocks, 100)))
    assert (feed.endless, len(heard)) == (True, 25 * 44_100)
    assert heard.std() == pytest.approx(tone.std(), rel=0.05)


def test_a_recording_at_a_url_is_sent_once_and_half_of_one_is_a_failure(oddear, topic, noise):
    data = saved(noise, "FLAC")
    with camera("http", data, data[:99_000], length=len(data)) as server:
        url = server.url.replace(f":{PASSWORD}", "")
        password = {"ODDEAR_SOURCE_PASSWORD": PASSWORD}
        oddear("send", url, "--device", "d", env=password)
        np.testing.assert_array_equal(topic.runs()[0][1], noise / 2**15)
        done = oddear("send", url, "--device", "d", env=password, status=1)
    assert "without sending complete message body" in done.stderr
    assert topic.records()[-1].headers["cut_short"] == "1"


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_a_wrong_password_ends_it_and_is_not_printed(oddear, topic, scheme):
    with camera(scheme) as server:
        done = oddear("send", server.url.replace(PASSWORD, "letmein"), "--device", "d", status=1)
    assert "401" in done.stderr
    assert "letmein" not in done.stderr


def test_a_source_that_never_answers_is_given_up_after_growing_waits(oddear, topic):
    url = f"rtsp://cam:{PASSWORD}@127.0.0.1:{free_port()}/live?token={PASSWORD}"
    done = oddear("send", url, "--device", "d", status=1)
    waits = [float(line.split()[-2]) for line in done.stderr.splitlines()[:-1]]
    assert len(waits) == 4
    assert waits == sorted(set(waits))
    assert "refused" in done.stderr
    assert PASSWORD not in done.stderr


@pytest.mark.parametrize(
    "password", ["hun/ter", "12/ter", "hun#ter", "hun?ter", "[hunter", "a@b/ter"]
)
def test_a_password_that_breaks_its_url_is_not_printed(password):
    with pytest.raises(OddearError, match="percent-encode") as caught:
        live_source(f"rtsp://cam:{password}@127.0.0.1/live", Layout(), SendSettings())
    assert "ter" not in str(caught.value)


def test_https_checks_the_certificate(tmp_path, monkeypatch, noise):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    names = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with camera("https", noise, tls=tls) as server:
        source = live_source(server.url, Layout(), SendSettings())
        with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"), source.connect():
            pass
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with source.connect() as feed:
            np.testing.assert_array_equal(next(feed.blocks), noise[:2_000] / 2**15)


def test_bare_pcm_on_standard_input_is_passed_on_as_it_is(topic, noise):
    data = noise.tobytes()[:30_006]
    flags = "--rate", 16_000, "--channels", 2, "--encoding", "s24le"
    assert send_input(data, *flags)[0] == 0
    assert b"".join(record.value for record in topic.records()) == data
    assert topic.records()[-1].offset == 5_001


@pytest.mark.parametrize("form", ["arecord", "arecord with a rate", "FLAC", "WAV"])
def test_a_header_on_standard_input_is_read_and_not_sent_as_sound(topic, noise, form):
    data = saved(noise, form) if form.isupper() else endless_wav(noise)
    assert send_input(data, *["--rate", RATE] * form.endswith("rate"))[0] == 0
    np.testing.assert_array_equal(topic.runs()[0][1], noise / 2**15)
    assert "cut_short" not in topic.records()[-1].headers


def test_standard_input_that_is_not_what_was_said_is_a_failure(topic, noise):
    for data, flags, cause in [
        (b"", [], "it is empty"),
        (noise.tobytes(), [], "give --rate"),
        (noise.tobytes()[:9_999], ["--rate", RATE], "check --encoding"),
        (saved(noise, "WAV") + noise.tobytes(), [], "past the length in its WAV header"),
    ]:
        status, message = send_input(data, *flags)
        assert status == 1
        assert cause in message


def test_a_fast_pipe_waits_for_a_small_buffer_and_loses_nothing(topic, noise):
    flags = "--rate", RATE, "--buffer-megabytes", 0.05, "--max-record-bytes", 10_000
    assert send_input(noise.tobytes() * 3, *flags)[0] == 0
    assert b"".join(record.value for record in topic.records()) == noise.tobytes() * 3


@pytest.mark.skipif(sys.platform != "linux", reason="needs ALSA")
def test_a_microphone_is_read_through_alsa(topic, start, tmp_path, noise):
    # ALSA's file plugin stands in for the sound card, and a pipe for the time that sound takes.
    os.mkfifo(card := tmp_path / "card")
    (tmp_path / "alsa.conf").write_text(
        f'pcm.bowl {{ type file slave.pcm {{ type null }} file "/dev/null" infile "{card}" }}'
    )
    alsa = {"ALSA_CONFIG_PATH": str(tmp_path / "alsa.conf")}
    sender = start("send", "mic:bowl", "--device", "d", "--rate", RATE, env=alsa)
    with card.open("wb") as sound:
        for piece in noise[:98_304].reshape(-1, 2_048):
            sound.write(piece.tobytes())
        sound.flush()
        topic.wait_for_records(40)
        assert sender.stop() == 0
    first = topic.records()[:40]
    assert (first[0].headers["rate"], first[0].headers["channels"]) == ("8000", "1")
    assert b"".join(record.value for record in first) == noise[:80_000].tobytes()
