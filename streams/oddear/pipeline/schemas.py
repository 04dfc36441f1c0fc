"""Generates the files in schemas/: `python -m oddear.pipeline.schemas FOLDER`."""

import json
import sys
from pathlib import Path
from typing import Any

from oddear.audio.limits import MAX_CHANNELS, MAX_RATE, MIN_RATE
from oddear.audio.pcm import ENCODINGS
from oddear.pipeline.events import Alert, Event, Published, Rejection

_TOPICS: dict[str, type[Published]] = {"events": Event, "alerts": Alert, "rejected": Rejection}
_DEVICE_KEY = {"kafka": {"key": {"type": "string", "description": "The device's id."}}}
_HEADERS = {
    "encoding": "The value is a chunk of raw PCM. Without it, the value is a whole audio file.",
    "clip": "Id of the recording or live session, unique per device. Required for PCM.",
    "rate": f"Frames per second of the PCM, {MIN_RATE} to {MAX_RATE}. Required for PCM.",
    "channels": f"Of the PCM, interleaved: 1 (the default) to {MAX_CHANNELS}.",
    "offset": "Index of the chunk's first frame within the clip. Default 0.",
    "last": "1 on a clip's final chunk, which may be empty. Otherwise an idle timeout ends it.",
    "cut_short": "1 on a final chunk whose source was damaged; the clip is reported as corrupt.",
    "group": "Whose baseline judges it. Default `default`.",
    "time": "When the clip began, RFC 3339. Default: from the record's timestamp.",
}


def schemas() -> dict[str, str]:
    """Each file's text, by its name."""
    documents = {
        _file(model): {"$schema": "https://json-schema.org/draft/2020-12/schema"}
        | model.model_json_schema(mode="serialization")
        for model in _TOPICS.values()
    }
    documents["asyncapi.json"] = _asyncapi()
    return {name: json.dumps(document, indent=2) + "\n" for name, document in documents.items()}


def _file(model: type[Published]) -> str:
    return f"{model.__name__.lower()}.schema.json"


def _asyncapi() -> dict[str, Any]:
    headers: dict[str, dict[str, Any]] = {
        name: {"type": "string", "description": text} for name, text in _HEADERS.items()
    }
    headers["encoding"]["enum"] = list(ENCODINGS)
    messages: dict[str, dict[str, Any]] = {
        "audio": {
            "contentType": "application/octet-stream",
            "headers": {"type": "object", "properties": headers},
            "payload": {"type": "string", "format": "binary"},
        }
    }
    messages |= {topic: {"payload": {"$ref": _file(model)}} for topic, model in _TOPICS.items()}
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "oddear", "version": "1"},
        "defaultContentType": "application/json",
        "channels": {
            topic: {
                "address": f"oddear.{topic}",
                "messages": {topic: message | {"bindings": _DEVICE_KEY}},
            }
            for topic, message in messages.items()
        },
        "operations": {
            topic: {
                "action": "receive" if topic == "audio" else "send",
                "channel": {"$ref": f"#/channels/{topic}"},
            }
            for topic in messages
        },
    }


if __name__ == "__main__":
    for name, text in schemas().items():
        (Path(sys.argv[1]) / name).write_text(text)
