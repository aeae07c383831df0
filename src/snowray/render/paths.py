"""Paths that users name for us to write."""

from pathlib import Path

from snowray.errors import InputError


def check_folder_of(path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")
