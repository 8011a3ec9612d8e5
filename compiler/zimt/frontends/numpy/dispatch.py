"""Finds the implementation of a NumPy function by its name, and attributes what it does to the user's line."""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import FrameType
from typing import Any, NoReturn

import numpy as np

import zimt
from zimt.errors import UnsupportedError
from zimt.graph import Origin, user_op
from zimt.graph.builder import is_building

# By "sum", "linalg.norm", "add.reduce" or "ndarray.astype". The `registry` module fills it.
IMPLEMENTATIONS: dict[str, Callable[..., Any]] = {}

_NOT_THE_USERS = (*(os.path.dirname(module.__file__ or "") + os.sep for module in (zimt, np)), "<frozen ")


def name_of(function: Any) -> str:
    if isinstance(function, str):
        return function
    if isinstance(function, np.ufunc):
        return function.__name__
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return f"{owner.__name__}.{function.__name__}"
    return f"{function.__module__}.{function.__name__}".removeprefix("numpy.")


def user_place() -> str:
    """The innermost line of the user's code that is running."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith(_NOT_THE_USERS):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""


def refusal(what: str, reason: str, place: str | None = None) -> UnsupportedError:
    error = UnsupportedError(reason)
    error.call = str(Origin(what, place or user_place()))
    return error


def refuse_change(label: str, place: str | None = None) -> NoReturn:
    raise refusal(
        f"changing {label}",
        "compiled code cannot change Python state; return the new value, "
        "or write into an existing array, as in `state[...] = new`",
        place,
    )


def operation(name: str, *operands: Any) -> AbstractContextManager[None]:
    """The context for one of the user's ops."""
    if not is_building():
        raise refusal(name, "a traced value is used after the function that made it has returned")
    return user_op(Origin(name, user_place()), lambda: ", ".join(map(_describe, operands)))


def _describe(operand: Any) -> str:
    if isinstance(operand, list | tuple):
        return f"[{', '.join(map(_describe, operand[:6]))}{', ...' * (len(operand) > 6)}]"
    return f"array{list(operand.shape)}" if isinstance(operand, np.ndarray) else repr(operand)


def call(name: str, /, *args: Any, **kwargs: Any) -> Any:
    with operation(name.removeprefix("ndarray."), *args):
        if name not in IMPLEMENTATIONS:
            raise UnsupportedError(
                f"{name} is not supported; write it with simpler NumPy functions, "
                "or call it outside the compiled function and pass the result in"
            )
        return IMPLEMENTATIONS[name](*args, **kwargs)


class Symbolic:
    """A stand-in that NumPy's own functions hand their calls to."""

    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return call(ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}", *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return call(name_of(function), *args, **kwargs)
