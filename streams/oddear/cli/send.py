"""`oddear send`. It runs on the devices, so it imports nothing that scores."""

import signal
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import click
from platformdirs import user_state_path

from oddear.audio.files import find_audio
from oddear.audio.pcm import ENCODINGS
from oddear.cli.options import with_settings
from oddear.cli.output import progress, say
from oddear.cli.service import show_notices, stop_on_signal
from oddear.errors import BadAudioError, OddearError
from oddear.kafka.sender import Sender
from oddear.kafka.settings import KafkaSettings
from oddear.sources.connect import Layout, is_live, live_source
from oddear.sources.live import send_live
from oddear.sources.settings import SendSettings
from oddear.sources.watch import Ledger, watch


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("--device", required=True, help="The id of the device that heard the audio.")
@click.option("--group", default="default", show_default=True, help="Whose baseline judges it.")
@click.option("--watch", "watching", is_flag=True, help="Go on sending the folders' new files.")
@click.option("--realtime", is_flag=True, help="Send no faster than the audio would play.")
@click.option("--rate", type=int, help="Of bare PCM on standard input, or of the microphone.")
@click.option("--channels", type=int, default=1, show_default=True, help="Likewise.")
@click.option(
    "--encoding",
    type=click.Choice(list(ENCODINGS), case_sensitive=False),
    default="s16le",
    show_default=True,
    help="Of bare PCM on standard input.",
)
@with_settings(sending=SendSettings, kafka=KafkaSettings)
def command(
    sources: tuple[str, ...],
    device: str,
    group: str,
    watching: bool,
    realtime: bool,
    rate: int | None,
    channels: int,
    encoding: str,
    sending: SendSettings,
    kafka: KafkaSettings,
) -> None:
    """Send audio to Kafka. The exit status is 0 only if all of it was delivered.

    \b
    SOURCE is any number of files and folders, or one of:
      -                  standard input: WAV, FLAC or Ogg, or bare PCM with --rate
      mic, mic:NAME      a microphone, such as mic:plughw:1,0
      rtsp://, http(s):// a stream, to which it reconnects
    """
    show_notices()
    open_sender = partial(
        Sender,
        kafka,
        buffer_megabytes=sending.buffer_megabytes,
        outage_seconds=sending.outage_seconds,
        max_record_bytes=sending.max_record_bytes,
    )
    if any(map(is_live, sources)):
        if len(sources) > 1 or watching:
            raise click.UsageError("standard input, a microphone or a URL must be the only source")
        source = live_source(sources[0], Layout(rate, channels, encoding), sending)
        with open_sender() as sender:
            send_live(sender, source, device, group, stop_on_signal(), realtime=realtime)
        return

    if rate is not None:
        raise click.UsageError("a file states its own rate; for bare PCM use: oddear send - < FILE")
    paths = [Path(source) for source in sources]
    files = find_audio(paths)
    if not (files or watching):
        raise OddearError(f"there are no audio files in {', '.join(sources)}")
    unsent = 0

    def send(file: Path) -> bool:
        nonlocal unsent
        try:
            sender.send_file(file, device, group=group, realtime=realtime)
        except BadAudioError as error:
            say(f"not sent: {error}")
            unsent += 1
            return False
        return True

    def deliver(file: Path) -> bool:
        if sent := send(file):
            sender.flush()
            say(f"sent {file}")
        return sent

    with open_sender() as sender:
        if watching:
            stop = stop_on_signal()
            sender.delivery.patient = lambda: not stop.is_set()
            destination = repr((kafka.brokers, kafka.audio_topic, group, device))
            with closing(Ledger(user_state_path("oddear") / "sent.sqlite", destination)) as ledger:
                say(f"watching {', '.join(sources)}")
                watch(paths, deliver, ledger, sending.settle_seconds, stop)
        else:
            _send_all(files, send, sender)
    if not watching:
        say(f"sent {len(files) - unsent} file(s) to {kafka.audio_topic}")
    if unsent:
        raise OddearError(f"{unsent} file(s) could not be read, and were not sent")


def _send_all(files: list[Path], send: Callable[[Path], bool], sender: Sender) -> None:
    """Ctrl-C or SIGTERM says how far it got, so that the rest can be sent without repeats."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    done = 0
    try:
        with progress("sending") as show:
            for file in files:
                send(file)
                done += 1
                show(done / len(files))
        sender.flush()
    except KeyboardInterrupt:
        place = f"in {files[done]}" if done < len(files) else "after the last file"
        say(f"stopped {place}; delivering what came before (Ctrl-C gives up)")
        sender.flush()
        say("delivered")
        raise
