"""Finds the table of labels in a CSV file, as people and spreadsheets save one."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer

from oddear.errors import OddearError

MAX_MEGABYTES = 256

_ALIASES = {
    "file": "file filename filepath path wav audio audiofile audiopath recording",
    "clip": "clip clipid clipname",
    "name": "name",
    "id": "id event eventid",
    "device": "device deviceid",
    "part": "part",
}
_LABEL_HEADINGS = (
    "anomalous isanomalous anomaly isanomaly abnormal isabnormal label labels truth groundtruth "
    "target class status verdict fault faulty isfaulty outlier y ytrue normal isnormal"
)
_NORMAL_HEADINGS = "normal", "isnormal"
_WORDS = {
    True: "anomaly anomalous trueanomaly abnormal fault faulty bad odd outlier",
    False: "normal rare rarebutfine ok good fine clean healthy",
}
_ANSWERS = {
    True: "1 true t yes y x wahr vrai verdadero ja",
    False: "0 false f no n falsch faux falso nein",
}
_WHOLE = re.compile(r"\+?([01])([.,]0*)?(e\+?0+)?")
_HEADER_WITHIN_ROWS = 50


def _plain(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()


@dataclass(frozen=True)
class Row:
    line: int
    keys: dict[str, str]
    """What it says of its clip: any of `file`, `clip`, `name`, `id`, `device` and `part`."""
    labels: dict[str, str]
    """By heading, each cell that may be its label."""


def meaning(heading: str, cell: str) -> bool | None:
    """Whether a cell says "anomalous"; None if it is not understood."""
    cell = unicodedata.normalize("NFKC", cell).casefold()
    answer = whole[1] if (whole := _WHOLE.fullmatch(cell)) else cell
    for anomalous in True, False:
        if _plain(cell) in _WORDS[anomalous].split():
            return anomalous
        if answer in _ANSWERS[anomalous].split():
            return anomalous != (_plain(heading) in _NORMAL_HEADINGS)
    return None


def read_rows(
    path: Path, file_column: str | None = None, label_column: str | None = None
) -> list[Row]:
    with path.open("rb") as file:
        data = file.read(MAX_MEGABYTES * 2**20 + 1)
    if len(data) > MAX_MEGABYTES * 2**20:
        raise OddearError(f"{path} is over {MAX_MEGABYTES} MB, the limit for labels")
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise OddearError(f"{path} is a workbook; save the sheet as CSV")
    text = str(charset_normalizer.from_bytes(data, threshold=1).best() or "")
    try:
        return _find_table(path, text, file_column, label_column)
    except csv.Error as error:
        raise OddearError(f"{path} cannot be read as CSV: {error}") from error


def _find_table(
    path: Path, text: str, file_column: str | None, label_column: str | None
) -> list[Row]:
    aliases = _ALIASES | {"file": _plain(file_column)} if file_column else _ALIASES
    wanted = [_plain(label_column)] if label_column else _LABEL_HEADINGS.split()
    delimiters = ",;\t| "
    for delimiter in delimiters:
        for line, cells in islice(_split(text, delimiter), _HEADER_WITHIN_ROWS):
            headings = [_plain(re.sub(r"\(.*?\)|\[.*?\]", "", cell)) for cell in cells]
            keys = {
                key: min(found, key=lambda at: names.split().index(headings[at]))
                for key, names in aliases.items()
                if (found := [at for at, name in enumerate(headings) if name in names.split()])
            }
            labels = [
                at
                for at, name in enumerate(headings)
                if name in wanted or _plain(cells[at]) in wanted
            ]
            if labels and keys.keys() - {"device", "part"} and (not file_column or "file" in keys):
                named = {cells[at]: at for at in labels}
                if len(named) < len(labels):
                    raise OddearError(f"{path}, line {line}: two label columns have one name")
                return _rows(text, delimiter, line, keys, named)
    for delimiter in delimiters:
        line, cells = next(_split(text, delimiter), (0, []))
        filled = [at for at, cell in enumerate(cells) if cell]
        if len(filled) == 2 and meaning("", cells[filled[1]]) is not None and not label_column:
            return _rows(text, delimiter, 0, {"file": filled[0]}, {"label": filled[1]})
    first = next(iter(text.strip().splitlines()), "")[:100]
    raise OddearError(
        f"{path} has no header that names a clip column ({file_column or 'file, clip or id'}) and "
        f"a label column ({label_column or 'anomalous or label'}); it begins {first!r}. "
        "Name them with --file-column and --label-column"
    )


def _split(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            yield reader.line_num, stripped


def _rows(
    text: str, delimiter: str, header_line: int, keys: dict[str, int], labels: dict[str, int]
) -> list[Row]:
    def pick(cells: list[str], columns: dict[str, int]) -> dict[str, str]:
        return {name: cells[at] for name, at in columns.items() if at < len(cells) and cells[at]}

    rows = (
        Row(line, pick(cells, keys), pick(cells, labels))
        for line, cells in _split(text, delimiter)
        if line > header_line
    )
    return [row for row in rows if row.keys or row.labels]
