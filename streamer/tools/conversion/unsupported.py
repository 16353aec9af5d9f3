"""Which operators a converter refused, with what someone needs to write them anew."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import isfinite
from typing import Any, NamedTuple

from streamer.models.graphs.network import Network, Node

MOST_EXAMPLES, _LONGEST_LIST = 3, 16
_CAUSES = {1: "type unsupported", 2: "bad parameter", 8: "type ambiguous", 9: "name repeated"}
_NO_PARSER = re.compile(r"No parser is registered for Op \[(.*?), optype \[([^\]\s]*)\]")
_ONNX_TYPE = re.compile(r"(?:ai\.onnx::|(.*::))\d+::(.*)")


class Refusal(NamedTuple):
    node: str
    type: str
    cause: str


def from_report(content: bytes) -> list[Refusal]:
    """Nothing, if the converter left the report half written."""
    try:
        failed = [op for op in json.loads(content).get("op", ()) if op["result"] != "success"]
        return [
            Refusal(str(op["name"]), str(op["type"]), "; ".join(map(_cause, op.get("cause", ()))))
            for op in failed
        ]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return []


def from_console(lines: Iterable[str]) -> list[Refusal]:
    found = (match for line in lines if (match := _NO_PARSER.search(line)))
    return list(dict.fromkeys(Refusal(match[1], match[2], _CAUSES[1]) for match in found))


def by_type(refusals: Iterable[Refusal], network: Network) -> list[dict[str, Any]]:
    """The commonest first."""
    groups = defaultdict(list)
    for node, kind, cause in refusals:
        plain = "".join(match.groups("")) if (match := _ONNX_TYPE.fullmatch(kind)) else kind
        groups[plain, cause].append(node)
    return [
        {
            "type": kind,
            "count": len(names),
            "cause": cause or "not given",
            "examples": list(_examples(names[:MOST_EXAMPLES], kind, network)),
        }
        for (kind, cause), names in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]


def _cause(cause: dict[str, Any]) -> str:
    """The message of an unsupported type only repeats its code."""
    name = _CAUSES.get(cause["code"], f"code {cause['code']}")
    return name if cause["code"] == 1 else f"{name}: {cause.get('message', '')}".rstrip(": ")


def _examples(names: list[str], kind: str, network: Network) -> Iterator[dict[str, Any]]:
    alike = [node for node in network.nodes if node.type.endswith(kind)]
    by_name = {node.name: node for node in alike}
    for name in names:
        # The converter makes up a name for a node that has none.
        node = by_name.get(name, alike[0] if len(alike) == 1 else Node(name, kind))
        yield {
            "name": name,
            "attributes": _brief(dict(node.attributes)),
            "weights": {w: list(network.weights[w]) for w in node.inputs if w in network.weights},
        }


def _brief(value: Any) -> Any:
    """Short enough to read, and fit for JSON."""
    if isinstance(value, dict):
        return {key: _brief(item) for key, item in value.items()}
    if isinstance(value, list):
        return f"{len(value)} values" if len(value) > _LONGEST_LIST else list(map(_brief, value))
    return str(value) if isinstance(value, float) and not isfinite(value) else value
