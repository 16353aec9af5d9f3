"""Checks a table's keys against the signature of the class or function that takes them."""

import inspect
import os
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, is_dataclass
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError

from streamer.core.errors import PipelineError, SpecError, nearest, unknown
from streamer.core.secrets import conceal
from streamer.core.template import PathTemplate, Template
from streamer.models.builtin import builtin_path

_RULES = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class Typed(str):
    """Text from the command line. As a path, it starts at the current folder."""


@dataclass(frozen=True)
class Option:
    name: str
    type: Any
    default: Any
    help: str

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty


@cache
def options_of(target: Callable[..., Any], skip: int = 0) -> dict[str, Option]:
    """The keyword arguments of `target`, after its first `skip`. A "**" entry takes any key."""
    options = {}
    for parameter in list(inspect.signature(target).parameters.values())[skip:]:
        hint = _evaluated(parameter.annotation, target)
        notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
        text = " ".join(note for note in notes if isinstance(note, str))
        if parameter.kind is parameter.VAR_KEYWORD:
            options["**"] = Option("**", hint, None, text)
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            options[parameter.name] = Option(parameter.name, hint, parameter.default, text)
    return options


def validate(
    options: Mapping[str, Option],
    table: Mapping[str, Any],
    folder: Path,
    others: tuple[str, ...] = (),
) -> dict[str, Any]:
    """The table as keyword arguments. `others` are keys that were taken out of it already."""
    arguments, problems = {}, []
    known = [*(name for name in options if name != "**"), *others]
    for key, value in table.items():
        try:
            if (option := options.get(key, options.get("**"))) is None:
                raise SpecError(unknown("key", key, known))
            arguments[key] = _checked(key, value, option.type, folder)
        except SpecError as error:
            problems.append(str(error))
        except PipelineError as error:
            problems += [f"{key}: {problem}" for problem in error.problems]
    meant = {nearest(key, known) for key in table}
    for option in options.values():
        if option.required and option.name not in meant:
            problems.append(
                f"{option.name} is missing. It takes {describe(option.type)}. {option.help}".strip()
            )
    if problems:
        raise PipelineError(*problems)
    return arguments


def build(target: Callable[..., Any], table: Any, folder: Path) -> Any:
    if isinstance(target, type) and isinstance(table, target):
        return table
    if not isinstance(table, Mapping):
        keys = ", ".join(options_of(target))
        raise PipelineError(f"this must be a table, in braces, with keys from: {keys}.")
    return target(**validate(options_of(target), table, folder))


def from_environment(value: Any) -> Any:
    """Reads `{ env = "NAME" }`. Any other value is returned as it is."""
    if not _names_variable(value):
        return value
    if (text := os.environ.get(str(value["env"]))) is None:
        raise SpecError(
            f"the environment variable {value['env']} is not set. Set it, or give a value."
        )
    return text


def describe(hint: Any) -> str:
    """A type in the words of a pipeline file."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return describe(arguments[0])
    if origin is Literal:
        return " | ".join(f'"{choice}"' for choice in arguments)
    if origin in (Union, UnionType):
        return " or ".join(
            dict.fromkeys(describe(each) for each in arguments if each is not NoneType)
        )
    if origin in (list, tuple) or getattr(origin, "__name__", "") == "Sequence":
        return (
            f"a list (each {describe(arguments[0])})"
            if arguments and arguments[0] is not Any
            else "a list"
        )
    if origin or is_dataclass(hint):
        return "a table"
    return _WORDS.get(hint, getattr(hint, "__name__", "any value"))


_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    dict: "a table",
    list: "a list",
    Path: "a path",
    PathTemplate: "a path",
    Template: "text",
    Any: "any value",
}


def _checked(key: str, raw: Any, hint: Any, folder: Path) -> Any:
    secrets: dict[str, str] = {}
    value, leaves = _resolved(raw, secrets), _leaves(hint)
    folder = Path() if _was_typed(raw) else folder
    if table := next((leaf for leaf in leaves if is_dataclass(leaf)), None):
        many = isinstance(value, list)
        built = [build(table, each, folder) for each in (raw if many else [raw])]  # type: ignore[arg-type]
        return built if many or get_origin(_bare(hint)) else built[0]
    if Path in leaves and re.search(r"(^|')\w\w+://", str(value)):
        raise SpecError(f"{key} takes a file on this machine, not a URL. Download it first.")
    try:
        if template := next((leaf for leaf in leaves if leaf in (Template, PathTemplate)), None):
            value = template(os.fspath(value)) if isinstance(value, str | Path) else value
        if isinstance(value, bool) and not leaves & {bool, Any}:
            raise ValueError
        checked = TypeAdapter(hint, config=_RULES).validate_python(value)
    except ValueError as error:
        shown = f"the value of {', '.join(secrets.values())}" if secrets else _shown(raw)
        raise SpecError(
            f"{key} = {shown} will not do. {_why(error, value, hint, bool(secrets))}"
        ) from None
    for secret, name in secrets.items():
        if not isinstance(checked, int | float) or (secret.isdigit() and len(secret) > 3):  # a PIN
            conceal(secret, name)
    return _anchored(checked, folder)


def _why(error: ValueError, value: Any, hint: Any, secret: bool) -> str:
    if not isinstance(error, ValidationError):
        return f"{error}." if str(error) else f"It takes {describe(hint)}."
    for detail in error.errors():
        if detail["type"].startswith(("greater", "less", "too_", "finite")):
            return detail["msg"].replace("Input should", "It must").replace("should", "must") + "."
    choices = [leaf for leaf in _leaves(hint) if isinstance(leaf, str)]
    near = nearest(value, choices) if isinstance(value, str) and not secret else None
    return f"It takes {describe(hint)}." + (f' Did you mean "{near}"?' if near else "")


def _shown(value: Any) -> str:
    text = f'"{value}"' if isinstance(value, str) else str(value)
    text = text.lower() if isinstance(value, bool) else text
    return text if len(text) < 80 else f"{text[:76]}..."


def _names_variable(value: Any) -> bool:
    return isinstance(value, Mapping) and value.keys() == {"env"}


def _resolved(value: Any, secrets: dict[str, str]) -> Any:
    if _names_variable(value):
        text = from_environment(value)
        secrets[text] = f"${value['env']}"
        return text
    if type(value) is dict:
        return {key: _resolved(item, secrets) for key, item in value.items()}
    if type(value) is list:
        return [_resolved(item, secrets) for item in value]
    return "".join(value) if isinstance(value, Typed) else value


def _was_typed(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_was_typed, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Typed)


def _anchored(value: Any, folder: Path) -> Any:
    if isinstance(value, PathTemplate):
        return value.under(folder)
    if isinstance(value, Path) and str(value) != "-":
        return builtin_path(str(value)) or folder / value.expanduser()
    if type(value) is dict:
        return {key: _anchored(item, folder) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_anchored(item, folder) for item in value)
    return value


def _bare(hint: Any) -> Any:
    return get_args(hint)[0] if get_origin(hint) is Annotated else hint


def _leaves(hint: Any) -> set[Any]:
    """The plain types, and literal values, that a type is made of."""
    parts = get_args(hint := _bare(hint))
    parts = tuple(part for part in parts if not isinstance(part, list))  # a Callable's arguments
    return {leaf for part in parts for leaf in _leaves(part)} if parts else {hint}


def _evaluated(annotation: Any, target: Callable[..., Any]) -> Any:
    if annotation is inspect.Parameter.empty:
        return Any
    if not isinstance(annotation, str):
        return annotation
    try:  # as written under `from __future__ import annotations`
        return eval(annotation, vars(sys.modules[target.__module__]))
    except NameError:  # a name imported only for type checkers
        return Any
