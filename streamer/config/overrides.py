"""Changes a pipeline from outside its file: --set, --input and --output."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from streamer.config.document import KINDS, Document
from streamer.config.options import Typed
from streamer.core.errors import SpecError, unknown

SINK_FOR_SUFFIX = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".msgpack": "msgpack"}
_SOUND = ("audio_file", "audio_stream", "microphone")
_ARRAY_SUFFIXES = (".npy", ".npz")


def parse_setting(setting: str) -> tuple[str, Any]:
    """Splits `a.b.c=VALUE`. A value that is not TOML is text."""
    key, equals, text = setting.partition("=")
    if not equals:
        raise SpecError(
            f"{setting} has no value. Write KEY=VALUE, as in flows.spot.mfcc.hop_s=0.02."
        )
    try:
        return key.strip(), tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), text


def apply_setting(document: Document, key: str, value: Any) -> None:
    kind, *path = key.split(".")
    if kind not in KINDS:
        raise SpecError(unknown("kind of table", kind, KINDS))
    if not path:
        raise SpecError(f"name a table and a key, as in {kind}.NAME.KEY.")
    table: dict[str, Any] = document[kind]
    # A new table is made when it is given whole, or its first key is one that it must have.
    if path[0] not in table and path[1:] not in ([], ["type"], ["path"], ["url"], ["inputs"]):
        raise SpecError(unknown(kind.removesuffix("s"), path[0], table))
    if len(path) == 1 and not isinstance(value, Mapping):
        raise SpecError(f"name a key too, as in {key}.KEY.")
    if kind == "flows" and len(path) > 2 and path[1] != "queue":
        table, path = _stage(table[path[0]], path[1]), path[2:]
    for name in path[:-1]:
        if not isinstance(table.get(name), dict):
            table[name] = {}
        table = table[name]
    table[path[-1]] = _typed(value)
    if kind == "models" and path[1:] == ["path"]:  # another file stands in for the download
        table.pop("url", None)
        table.pop("sha256", None)
    if kind == "models" and path[1:] == ["url"]:
        table.pop("path", None)


def apply_inputs(document: Document, inputs: Sequence[str | Path]) -> None:
    """Files given for one source become its list. Each further live input is a stream beside it."""
    sources, given = document["sources"], dict[str, list[str]]()
    for text in map(str, inputs):
        name, equals, rest = text.partition("=")
        if equals and name in sources:
            text = rest
        elif equals and re.fullmatch(r"[\w-]+", name) and not Path(text).exists():
            raise SpecError(unknown("source", name, sources))
        elif len(sources) == 1:
            name = next(iter(sources))
        else:
            raise SpecError(
                f"say which source this is for, as NAME={text}. It has: {', '.join(sources)}."
            )
        if not text:
            raise SpecError("it is empty. Give a file, a folder, -, mic or a URL.")
        given.setdefault(name, []).append(text)
    for name, texts in given.items():
        first, *more = _stand_ins(name, sources[name], texts)
        added = {f"{name}_{number}": table for number, table in enumerate(more, 2)}
        sources.update({name: first} | added)
        for reader in (*document["flows"].values(), *document["sinks"].values()):
            if isinstance(reader.get("inputs"), list) and name in reader["inputs"]:
                reader["inputs"] += added


def apply_output(document: Document, output: str | Path) -> None:
    suffix = ".jsonl" if str(output) == "-" else Path(output).suffix.lower()
    if suffix not in SINK_FOR_SUFFIX:
        raise SpecError(
            f"the suffix of {output} names no format. "
            f"Use {', '.join(SINK_FOR_SUFFIX)}, or - for standard output."
        )

    def read_by(kind: str) -> list[Any]:
        lists = [table.get("inputs") for table in document[kind].values()]
        return [name for names in lists if isinstance(names, list) for name in names]

    read = read_by("sinks") or [name for name in document["flows"] if name not in read_by("flows")]
    table = {"type": SINK_FOR_SUFFIX[suffix], "path": Typed(output), "if_exists": "replace"}
    inputs = [name for i, name in enumerate(read) if name not in read[:i]]
    document["sinks"] = {"output": table | {"inputs": inputs}}


def _stage(flow: dict[str, Any], label: str) -> dict[str, Any]:
    stages = [stage for stage in flow.get("stages", ()) if isinstance(stage, dict)]
    found = [stage for stage in stages if stage.get("name") == label]
    found = found or [stage for stage in stages if stage.get("type") == label]
    if len(found) > 1:
        raise SpecError(
            f'this flow has {len(found)} "{label}" stages. Give one a name, and use that.'
        )
    if not found:
        raise SpecError(
            unknown("stage", label, (str(s.get("name", s.get("type"))) for s in stages))
        )
    return found[0]


def _typed(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    return Typed(value) if isinstance(value, str | Path) else value


def _stand_ins(name: str, original: dict[str, Any], texts: list[str]) -> list[dict[str, Any]]:
    kept = {key: original[key] for key in ("rate_hz", "fps") if key in original}
    # A source of the user's own, or `push`, could be either: the input itself then decides.
    gives = {"tensor_file": "arrays", **dict.fromkeys(_SOUND, "sound")}.get(
        str(original.get("type"))
    )
    arrays = gives == "arrays" or (not gives and (original.get("shape") or _has_arrays(texts)))
    files, tables = [], []
    for text in texts:
        if text == "mic" or text.startswith("mic:"):
            tables.append({"type": "microphone"} | ({"device": text[4:]} if text[4:] else {}))
        elif text.startswith("camera:"):
            raise SpecError(f'a camera gives pictures, but source "{name}" does not. Try mic.')
        elif re.match(r"\w\w+://", text):
            tables.append({"type": "audio_stream", "url": text})
        else:
            files.append(Typed(text))
    if arrays and tables:
        raise SpecError(f'source "{name}" gives arrays, not sound. Give it .npy or .npz files.')
    if files:
        tables.insert(0, {"type": "tensor_file" if arrays else "audio_file", "path": files})  # type: ignore[dict-item]
    return [table | kept for table in tables]


def _has_arrays(texts: list[str]) -> bool:
    return any(text.lower().endswith(_ARRAY_SUFFIXES) for text in texts)
