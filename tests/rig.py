"""Analyse and judge joined as a worker joins them, through the wire format, with no broker."""

import functools
import io

import numpy as np
import soundfile

from oddear.demo import sounds
from oddear.detect.refits import InlineRefits
from oddear.detect.settings import DetectSettings
from oddear.embed.texture import Texture
from oddear.health.head import Health
from oddear.packing import pack, unpack
from oddear.pipeline.analyse import Analyser
from oddear.pipeline.events import Alert, Event
from oddear.pipeline.judge import Judge
from oddear.pipeline.listener import Listener
from oddear.pipeline.messages import Position, decode, encode
from oddear.pipeline.records import Record
from oddear.pipeline.settings import AnalyseSettings, JudgeSettings

RATE = sounds.RATE
START = 1_800_000_000.0
BOWL = sounds.Bowl.draw(np.random.default_rng(0))


@functools.cache
def listener(window_seconds=2, hop_seconds=1):
    return Listener(Health(), [Texture()], window_seconds, hop_seconds)


def meal(seconds=5, seed=0):
    return sounds.eating(BOWL, np.random.default_rng(seed), seconds)


def as_file(samples, rate=RATE, format="WAV", subtype="FLOAT"):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=format)
    return file.getvalue()


class Rig:
    def __init__(self, models=None, **settings):
        self.listener = models or listener()
        self.analyse_settings = AnalyseSettings.pick(settings)
        self.judging = "default", JudgeSettings.pick(settings), DetectSettings.pick(settings)
        self.judge = Judge(*self.judging, InlineRefits())
        self.restart_analyser()
        self.now = START
        self.records, self.log, self.said, self.rejections = [], [], [], []

    @property
    def events(self):
        return [said for said in self.said if isinstance(said, Event)]

    @property
    def alerts(self):
        return [said for said in self.said if isinstance(said, Alert)]

    def restart_analyser(self):
        self.analyser = Analyser(self.listener, self.analyse_settings)

    def restart_judge(self):
        state = unpack(pack(self.judge.state()))
        self.judge = Judge.restore(state, *self.judging, InlineRefits())

    def put(self, value, device="bowl", **headers):
        pairs = [(name, str(text).encode()) for name, text in headers.items()]
        key = device and device.encode()
        self.records.append(Record(key, value, pairs, self.now, Position(0, len(self.records))))
        self.take(self.records[-1:])

    def file(self, samples, device="bowl", **headers):
        self.put(as_file(samples), device, **headers)

    def chunk(self, samples, offset=0, device="bowl", clip="meal", rate=RATE, **headers):
        channels = samples.shape[1] if samples.ndim > 1 else 1
        layout = {"encoding": "f32le", "rate": rate, "channels": channels}
        self.put(
            samples.astype("<f4").tobytes(), device, clip=clip, offset=offset, **layout, **headers
        )

    def stream(self, samples, offset=0, **headers):
        """In one-second chunks at the pace of real time. Returns the next offset."""
        for at in range(0, len(samples), RATE):
            self.now += 1
            self.chunk(samples[at : at + RATE], offset + at, **headers)
        return offset + len(samples)

    def wait(self, seconds):
        self.now += seconds
        self._deliver(self.analyser.idle([0], seconds, self.now))

    def take(self, records):
        self._deliver(self.analyser.take(records, self.now))

    def tell(self, *messages):
        for record in encode(list(messages)):
            self.log.append(record)
            self.said += self.judge.take(decode(record), Position(0, len(self.log) - 1))

    def _deliver(self, batches):
        for analysed in batches:
            self.rejections += analysed.rejections
            for pieces in analysed.pieces.values():
                self.tell(*pieces)

    @property
    def messages(self):
        return [message for record in self.log for message in decode(record)]
