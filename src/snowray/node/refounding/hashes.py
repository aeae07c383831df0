"""The file of inherited hashes, by which a store that is behind can tell offline that it has the same past.

It is a label with its version, and then the hash of each block from 1 up. The genesis has their Merkle root,
so the file need not be trusted.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from snowray.errors import InputError
from snowray.node import disk
from snowray.protocol.chain.committee import Ancestor
from snowray.protocol.chain.merkle import History

HASHES = "inherited.hashes"
_LABEL = b"snowray hashes 1"


def new_history() -> History:
    """It gives its root, and no paths."""
    return History(0, lambda height: ())


def write_hashes(path: Path, hashes: Iterable[bytes]) -> None:
    with path.open("xb") as file:
        file.write(_LABEL)
        file.writelines(hashes)
    disk.sync(path)


@contextmanager
def read_hashes(path: Path, ancestor: Ancestor) -> Iterator[Callable[[int], bytes]]:
    """Gives the hash of each inherited height."""
    with path.open("rb") as file:
        history = new_history()
        if file.read(len(_LABEL)) == _LABEL and path.stat().st_size == len(_LABEL) + 32 * ancestor.height:
            for _ in range(ancestor.height):
                history.append(file.read(32))
        if history.root != ancestor.history:
            raise InputError(f"{path} is damaged, or was written with another genesis. Copy it again")

        def hash_at(height: int) -> bytes:
            file.seek(len(_LABEL) + 32 * (height - 1))
            return file.read(32)

        yield hash_at
