"""Loading `FILE:CLASS`, with errors that name the user's own line."""

import inspect
import sys
import traceback
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from snowray.errors import InputError

_MODULE = "__application__"
_METHODS = {
    "execute": ("state", "transaction", "block"),
    "init": ("state", "chain", "app_state"),
    "check": ("state", "transaction"),
    "query": ("state", "request"),
}


def describe(error: BaseException) -> str:
    """The error, after the last line of the application's own file that led to it."""
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_globals.get("__name__") == _MODULE]
    return (f"line {lines[-1]}: " if lines else "") + f"{type(error).__name__}: {error}"[:500]


def _check_methods(application: object) -> None:
    """A wrong signature would otherwise fail every transaction, for good."""
    for name, arguments in _METHODS.items():
        if name != "execute" and not hasattr(application, name):
            continue
        method: Any = getattr(application, name, None)
        wanted = f"def {name}(self, {', '.join(arguments)})"
        try:
            inspect.signature(method).bind(*arguments)
        except TypeError:
            raise InputError(f"its class needs `{wanted}`") from None
        if inspect.iscoroutinefunction(method) or inspect.isgeneratorfunction(method):
            raise InputError(f"its class needs a plain `{wanted}`, with no `async` or `yield`")


def _instance(file: str, name: str) -> object:
    if not file.endswith(".py") or not name.isidentifier():
        raise InputError("write it as FILE:CLASS, such as ledger.py:Ledger")
    if not Path(file).is_file():
        raise InputError(f"there is no file {file}")
    sys.path.insert(0, str(Path(file).absolute().parent))
    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    module.__file__ = file
    try:
        SourceFileLoader(_MODULE, file).exec_module(module)
        if inspect.isclass(kind := getattr(module, name, None)):
            return kind()
    except (Exception, SystemExit) as error:
        raise InputError(describe(error)) from None
    raise InputError(f"its file has no class named {name}")


def load(application: str) -> object:
    """An instance of the class. It runs the user's code, so a node leaves this to its child."""
    file, _, name = application.rpartition(":")
    try:
        instance = _instance(file, name)
        _check_methods(instance)
    except InputError as error:
        raise InputError(f"the application {application} cannot be loaded: {error}") from None
    return instance
