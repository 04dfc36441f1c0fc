"""Reads the events that `--format jsonl` wrote."""

import io
import json
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ValidationError

from oddear.errors import OddearError


class _Alert(BaseModel):
    state: str
    kind: str


def read_lines[Line: BaseModel](path: Path, model: type[Line]) -> Iterator[Line]:
    """Passes over blank lines and alerts."""
    with path.open("rb") as file:
        # PowerShell's `>` writes UTF-16.
        lines = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), errors="replace")
        for number, text in enumerate(lines, 1):
            try:
                yield model.model_validate_json(text)
            except ValidationError as error:
                if text.strip() and not _is_alert(text):
                    problem = error.errors()[0]
                    cause = ": ".join([*map(str, problem["loc"]), problem["msg"]])
                    raise OddearError(
                        f"{path}, line {number}, is not an event ({cause}); "
                        "expected the output of `--format jsonl`"
                    ) from None


def _is_alert(text: str) -> bool:
    try:
        return bool(_Alert.model_validate_json(text))
    except ValidationError:
        return False
