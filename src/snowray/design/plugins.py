"""Rules and adversaries that users wrote, named as `FILE.py:Name` or `module:Name`."""

import importlib
import inspect
import runpy
import threading
import traceback
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from snowray.errors import InputError
from snowray.finality.certificate import NoCertificateError
from snowray.finality.rules import rule_class
from snowray.finality.rules.base import Rule

Kind = TypeVar("Kind")

# Running a file swaps entries of `sys` for a moment.
_LOADING = threading.Lock()


def is_plugin(name: str) -> bool:
    return ":" in name


def plugin_file(name: str) -> Path | None:
    home = name.rpartition(":")[0]
    return Path(home) if home.endswith(".py") else None


def plugin_source(name: str) -> bytes:
    """The code in a user's file or module, to tell when it has changed. Empty for a built-in name."""
    if not is_plugin(name):
        return b""
    with blaming(name):
        home = plugin_file(name) or Path(inspect.getfile(importlib.import_module(name.rpartition(":")[0])))
        return home.read_bytes()


def short_name(name: str) -> str:
    """A user's file without its folder, which means nothing on another machine."""
    return Path(name).name if plugin_file(name) else name


@contextmanager
def blaming(*names: str) -> Iterator[None]:
    """While any of these is a user's code, an exception is theirs to fix: say where it came from."""
    try:
        yield
    except Exception as error:
        plugins = [name for name in names if is_plugin(name)]
        if not plugins or isinstance(
            error, InputError | NoCertificateError | CancelledError | BrokenPipeError
        ):
            raise
        files = {str(plugin_file(name)) for name in plugins}
        frames = [f for f in traceback.extract_tb(error.__traceback__) if str(Path(f.filename)) in files]
        place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else " or ".join(plugins)
        raise InputError(f"{place}: {type(error).__name__}: {error}") from error


def load_plugin(name: str, kind: type[Kind]) -> type[Kind]:
    """Run the user's file or import their module, and return the subclass of `kind` that is named."""
    home, _, attribute = name.rpartition(":")
    with _LOADING, blaming(name):
        names = runpy.run_path(home) if plugin_file(name) else vars(importlib.import_module(home))
    if attribute not in names:
        raise InputError(f"{home} defines nothing named {attribute!r}")
    found = names[attribute]
    if not (isinstance(found, type) and issubclass(found, kind)):
        raise InputError(f"{name} is not a subclass of snowray.{kind.__name__}")
    return found


def load_rule(name: str) -> type[Rule]:
    """The class of a built-in rule, or of a user's own."""
    return load_plugin(name, Rule) if is_plugin(name) else rule_class(name)  # type: ignore[type-abstract]
