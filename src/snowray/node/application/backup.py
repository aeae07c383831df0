"""An application's part of a backup, and the files that a backup leaves out."""

from collections.abc import Iterator
from pathlib import Path

from snowray.app.store import FILE, copy_state
from snowray.node import disk
from snowray.node.application.place import STATE, PythonClass
from snowray.node.application.results import RESULTS, copy_results
from snowray.node.config import HomeConfig
from snowray.node.store.index import INDEX

_FILES_SHOWN = 20
_OWN = ("chain.*", INDEX, f"{RESULTS}*", STATE)
"""What the node makes, and a backup has or does not need."""


def copy_execution(path: Path, destination: Path) -> int | None:
    """The height of the state, if the directory has one. Copy the chain later, so that it is not behind."""
    height = None
    if (path / STATE / FILE).is_file():
        height = copy_state(path / STATE, destination / STATE).height or 0
        for made in (destination / STATE / FILE, destination / STATE):
            disk.sync(made)
        for made in (destination / STATE, destination / STATE / FILE):
            disk.inherit_owner(made)
    if (path / RESULTS).is_file():
        copy_results(path, destination)
    return height


def _code_files(config: HomeConfig) -> list[Path]:
    """The files that the config names, as it writes them."""
    validity = Path((config.validity or "").rpartition(":")[0])
    files = [validity] if validity.suffix == ".py" else []
    if isinstance(config.application, PythonClass) and config.application.file not in files:
        files.append(config.application.file)
    return files


def code_inside(path: Path, config: HomeConfig) -> list[Path]:
    return [file for file in _code_files(config) if _is_inside(file) and (path / file).is_file()]


def not_copied(path: Path, destination: Path, config: HomeConfig) -> list[str]:
    """A folder that is left out whole stands for its files."""
    own = {one for pattern in _OWN for one in path.glob(pattern)}

    def walk(folder: Path) -> Iterator[str]:
        for entry in sorted(folder.iterdir()):
            name = entry.relative_to(path)
            if entry in own or entry.name == "__pycache__" or entry.resolve() == destination.resolve():
                continue
            if not (destination / name).exists():
                yield f"{name}/" if entry.is_dir() else str(name)
            elif entry.is_dir():
                yield from walk(entry)

    return [*walk(path), *(str(file) for file in _code_files(config) if not _is_inside(file))]


def _is_inside(file: Path) -> bool:
    return not file.expanduser().is_absolute() and ".." not in file.parts


def notes(config: HomeConfig, executed: int | None, pruned_blocks: int, left_out: list[str]) -> list[str]:
    lines = []
    if executed is not None:
        lines.append(f"It has the application's state at height {executed:,}.")
        if pruned_blocks > executed:
            lines.append("Warning: blocks after that are pruned, so the copy will need a peer's snapshot.")
    if config.application is not None and not isinstance(config.application, PythonClass):
        lines.append("Warning: the application keeps its own state, which is not in the copy.")
    if left_out:
        more = f" and {len(left_out) - _FILES_SHOWN:,} more" if len(left_out) > _FILES_SHOWN else ""
        lines.append(
            f"Warning: it leaves out {', '.join(map(repr, left_out[:_FILES_SHOWN]))}{more}. If the validity "
            "function or the application needs any of them, copy it yourself, or the copy may not start."
        )
    return lines
