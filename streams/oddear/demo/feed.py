"""Sends the simulated fleet, or the user's files, and notes where each clip's audio is kept."""

import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np
import soundfile

from oddear.audio.decode import open_audio
from oddear.demo.deployment import Deployment
from oddear.demo.fleet import BOWLS, CLIP_SECONDS, ROUND_CLIPS, Meal, meals
from oddear.demo.sounds import RATE
from oddear.errors import BadAudioError
from oddear.kafka.sender import Sender, new_clip_id
from oddear.pipeline.events import Event
from oddear.pipeline.files import Observer, as_text, devices_of

# Sent at once, so that there is soon something to see.
_WARM_UP_CLIPS = 120


def feed_fleet(
    deployment: Deployment, folder: Path, progress: Callable[[float], None]
) -> list[tuple[Meal, Event]]:
    """One round. Each meal is also saved in the folder, as its event's `file`."""
    sent = {}
    for index, meal in enumerate(islice(meals(), ROUND_CLIPS)):
        file = folder / f"{meal.device}-{meal.clip}.wav"
        soundfile.write(file, meal.samples, RATE)
        with deployment.sender.stream(meal.device, RATE, 1, "s16le", clip=meal.clip) as stream:
            deployment.write(stream, np.split(meal.samples, CLIP_SECONDS))
        sent[meal.device, meal.clip] = meal, file
        progress(index / ROUND_CLIPS)
    events = {(event.device, event.clip): event for event in deployment.finish()}
    return [
        (meal, events[key].model_copy(update={"file": str(file)}))
        for key, (meal, file) in sent.items()
    ]


def feed_files(deployment: Deployment, files: list[Path], observer: Observer) -> list[Event]:
    devices, sent = devices_of(files), {}
    for index, file in enumerate(files):
        try:
            with open_audio(file) as audio:
                layout, clip = (audio.rate, audio.channels, audio.encoding), new_clip_id(file.name)
                stream = deployment.sender.stream(devices[file.parent], *layout, clip=clip)
                deployment.write(stream, audio.blocks())
                stream.close(cut_short=audio.cut_short)
            sent[clip] = as_text(str(file))
        except BadAudioError as error:
            observer.unreadable(BadAudioError(f"{file}: {error}"))
        observer.progress(index / len(files))
    return [event.model_copy(update={"file": sent[event.clip]}) for event in deployment.finish()]


def feed_in_real_time(sender: Sender) -> None:
    """Without end."""
    for index, meal in enumerate(meals()):
        with sender.stream(meal.device, RATE, 1, "s16le", clip=new_clip_id(meal.clip)) as stream:
            stream.write(meal.samples)
        if index >= _WARM_UP_CLIPS:
            sender.flush()
            time.sleep(CLIP_SECONDS / BOWLS)
