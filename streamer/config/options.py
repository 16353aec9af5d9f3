"""A component's options, read from the signature of the class or function that takes them."""

import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from streamer.core.template import PathTemplate, Template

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


@dataclass(frozen=True)
class Option:
    name: str
    type: Any
    default: Any
    help: str

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty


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


def describe(hint: Any) -> str:
    """A type in the words of a pipeline file."""
    hint = bare(hint)
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return " | ".join(f'"{choice}"' for choice in arguments)
    if origin in (Union, UnionType):
        choices = (describe(each) for each in arguments if each is not NoneType)
        return " or ".join(dict.fromkeys(choices))
    if origin in (list, tuple, Sequence):
        typed = arguments and arguments[0] is not Any
        return f"a list (each {describe(arguments[0])})" if typed else "a list"
    if origin or is_dataclass(hint):
        return "a table"
    return _WORDS.get(hint, getattr(hint, "__name__", "any value"))


def bare(hint: Any) -> Any:
    """A type without its help and limits."""
    return get_args(hint)[0] if get_origin(hint) is Annotated else hint


def leaves_of(hint: Any) -> set[Any]:
    """The plain types, and literal values, that a type is made of."""
    parts = get_args(hint := bare(hint))
    parts = tuple(part for part in parts if not isinstance(part, list))  # a Callable's arguments
    return {leaf for part in parts for leaf in leaves_of(part)} if parts else {hint}


def _evaluated(annotation: Any, target: Callable[..., Any]) -> Any:
    if annotation is inspect.Parameter.empty:
        return Any
    if not isinstance(annotation, str):
        return annotation
    try:  # as written under `from __future__ import annotations`
        return eval(annotation, vars(sys.modules[target.__module__]))
    except NameError:  # a name imported only for type checkers
        return Any
