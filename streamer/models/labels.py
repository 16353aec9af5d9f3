"""Class names, from files as people save them."""

import csv
import re
from pathlib import Path

from streamer.core.errors import SpecError

LARGEST_BYTES = 16 << 20
_NUMBERED = re.compile(r"(\d{1,6})[\s:]+(\S.*)")
_NAME_COLUMNS = ("display_name", "label", "name", "class_name", "class")
_ID_COLUMNS = ("index", "id", "class_id")


def read_labels(path: Path) -> tuple[str, ...]:
    """One name a line, perhaps after its number; or a CSV with a column of names."""
    if not path.is_file():
        raise SpecError(
            f'there is no labels file {path}. Check the path, or give a list: ["a", "b"].'
        )
    if path.stat().st_size > LARGEST_BYTES:
        raise SpecError(f"{path} is over 16 MB, which no labels file is. Check the path.")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise SpecError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    labels = _from_table(text, path) if path.suffix.lower() == ".csv" else labels_from_lines(text)
    if not labels:
        raise SpecError(f"{path} holds no labels. Put one on each line.")
    return labels


def labels_from_lines(text: str) -> tuple[str, ...]:
    # A blank line between names keeps its place, as some models leave ids unused.
    lines = [line.strip() for line in text.strip().splitlines()]
    numbered = [_NUMBERED.fullmatch(line) for line in lines if line]
    by_id = {int(match[1]): match[2] for match in numbered if match}
    if len(by_id) == len(numbered) and 0 in by_id:
        return labels_by_id(by_id)
    return tuple(line or str(i) for i, line in enumerate(lines))


def _from_table(text: str, path: Path) -> tuple[str, ...]:
    lines = text.splitlines(keepends=True)
    for first, line in enumerate(lines):  # a title may stand above the header
        separator = max(",;\t", key=line.count)
        header = [_column_name(cell) for cell in next(csv.reader([line], delimiter=separator), [])]
        if name := next((column for column in _NAME_COLUMNS if column in header), None):
            table = csv.DictReader(lines[first + 1 :], header, restval="", delimiter=separator)
            rows = [row for row in table if any(row[column].strip() for column in header)]
            column = next((column for column in _ID_COLUMNS if column in header), None)
            ids = [row[column].strip() for row in rows] if column else []
            if "0" in ids and all(re.fullmatch(r"\d{1,6}", each) for each in ids):
                return labels_by_id(
                    {int(i): row[name].strip() for i, row in zip(ids, rows, strict=True)}
                )
            return tuple(row[name].strip() for row in rows)
    if re.search("[,;\t]", text):
        raise SpecError(
            f"{path} has no column of names. Head one with: {', '.join(_NAME_COLUMNS)}."
        )
    return labels_from_lines(text)


def _column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


def labels_by_id(by_id: dict[int, str]) -> tuple[str, ...]:
    return tuple(by_id.get(i, str(i)) for i in range(max(by_id) + 1))
