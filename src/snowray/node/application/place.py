"""Where a node's application is, as its config says."""

from pathlib import Path
from typing import NamedTuple

from snowray.errors import InputError
from snowray.node.address import Address, parse_address

STATE = "application"
"""The folder, in a node's directory, of the state of an application that the node runs."""
STARTING = "the application has not answered yet"
_FORMS = "FILE.py:CLASS, http://127.0.0.1:PORT or unix:PATH"


class PythonClass(NamedTuple):
    """Like a socket's path, `file` is relative to the node's directory."""

    file: Path
    name: str

    def __str__(self) -> str:
        return f"{self.file}:{self.name}"


Place = PythonClass | Address | Path


def parse_place(text: str) -> Place:
    scheme, found, rest = text.partition("://")
    if found and scheme == "http":
        try:
            address = parse_address(rest.removesuffix("/"))
        except InputError:
            raise InputError(f"application must be {_FORMS}, not {text[:300]!r}") from None
        if not address.is_loopback:
            raise InputError(
                f"application = {text!r} is beyond loopback. Its calls have no authentication, so run it on "
                "this machine, at http://127.0.0.1:PORT or unix:PATH"
            )
        return address
    if "\0" not in text:
        if scheme == "unix" and rest:
            return Path(rest)
        file, _, name = text.rpartition(":")
        if not found and text.startswith("unix:") and (path := text.removeprefix("unix:")):
            return Path(path)
        if not found and file.endswith(".py") and name.isidentifier():
            return PythonClass(Path(file), name)
    raise InputError(f"application must be {_FORMS}, not {text[:300]!r}")


def resolved(directory: Path, path: Path) -> Path:
    return (directory / path.expanduser()).absolute()
