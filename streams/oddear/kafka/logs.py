"""A worker's log: one JSON object a line on standard error, and none while all goes well."""

import json
import logging
from datetime import UTC, datetime

_USUAL_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        line |= {name: value for name, value in vars(record).items() if name not in _USUAL_FIELDS}
        if record.exc_info:
            line["error"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def log_as_json(level: str) -> None:
    """The libraries log every retry of an outage, so they are heard only at `debug`."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    libraries = logging.INFO if level == "debug" else logging.CRITICAL
    logging.basicConfig(level=libraries, handlers=[handler], force=True)
    logging.getLogger("oddear").setLevel(level.upper())
    logging.captureWarnings(True)
