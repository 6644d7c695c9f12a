"""Holds the arguments of a public function to its annotations, so that a wrong one is named."""

import inspect
import os
import reprlib
from annotationlib import Format
from collections import abc
from collections.abc import Callable
from functools import wraps
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin

from surg.errors import SurgError, require_known

WORDS: dict[Any, str] = {
    str: "a text",
    Path: "a path",
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    abc.Mapping: "a mapping",
    abc.Callable: "a function",
}
LISTS = (abc.Sequence, abc.Iterable)
UNCHECKED = (Any, Literal, inspect.Parameter.empty)


class _MisfitError(Exception):
    pass


def checked[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """A list may also be given as any iterable, or as its one item."""
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        require_known(f"argument of {function.__name__}:", kwargs, _keywords(signature, kwargs))
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise SurgError(f"{function.__name__}: {error}. `help` lists its arguments.") from None
        for name, value in bound.arguments.items():
            parameter = signature.parameters[name]
            hint = parameter.annotation
            try:
                if parameter.kind is parameter.VAR_POSITIONAL:
                    bound.arguments[name] = [_fitted(item, hint) for item in value]
                elif value is None and parameter.default == ():
                    bound.arguments[name] = ()
                else:
                    bound.arguments[name] = _fitted(value, hint)
            except _MisfitError:
                raise SurgError(
                    f"{function.__name__}: `{name}` must be {_in_words(hint)}, "
                    f"not {reprlib.repr(value)}."
                ) from None
        return function(*bound.args, **bound.kwargs)

    return call


def _keywords(signature: inspect.Signature, given: abc.Iterable[str]) -> list[str]:
    parameters = signature.parameters.values()
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    return list(given) if takes_any else [p.name for p in parameters if p.name != "self"]


def _fitted(value: Any, hint: Any) -> Any:
    """`value` as the function expects it. What a hint cannot tell is left to the function."""
    kind = get_origin(hint) or hint
    if isinstance(hint, TypeAliasType):
        return _fitted(value, hint.__value__)
    if kind is Union:
        return _fitted_to_one(value, get_args(hint))
    if kind in LISTS:
        is_one = isinstance(value, str | abc.Mapping) or not isinstance(value, abc.Iterable)
        return [_fitted(item, get_args(hint)[0]) for item in ([value] if is_one else value)]
    if kind is abc.Mapping and isinstance(value, kind) and (of := get_args(hint)[1]) is not Any:
        return {key: _fitted(item, of) for key, item in value.items()}
    if kind in (str, Path) and isinstance(value, os.PathLike):
        return kind(os.fspath(value))
    if kind in (int, float) and isinstance(value, Real) and not isinstance(value, bool):
        if isinstance(value, Integral) or kind is float:
            return kind(value)
    elif kind is bool and isinstance(value, abc.Hashable) and value in {True, False, None}:
        return bool(value)
    elif kind in UNCHECKED or not isinstance(kind, type) or isinstance(value, kind):
        return value
    raise _MisfitError


def _fitted_to_one(value: Any, hints: tuple[Any, ...]) -> Any:
    if (Path if isinstance(value, Path) else type(value)) in hints:
        return value
    for hint in hints:
        try:
            return _fitted(value, hint)
        except _MisfitError:
            continue
    raise _MisfitError


def _in_words(hint: Any) -> str:
    kind = get_origin(hint) or hint
    if isinstance(hint, TypeAliasType):
        return _in_words(hint.__value__)
    if kind is Union:
        return " or ".join(_in_words(one) for one in get_args(hint) if one is not type(None))
    if kind in LISTS:
        return f"a list, in which each is {_in_words(get_args(hint)[0])}"
    if kind is abc.Mapping and get_args(hint)[1] is not Any:
        return f"a mapping to {_in_words(get_args(hint)[1])}"
    return WORDS.get(kind) or getattr(kind, "in_words", None) or f"a {kind.__name__}"
