"""Noticing that the files were taken from under a running node, whose open handles would go on working."""

import os
from pathlib import Path

from snowray.node.store.database import DATABASE, LOG
from snowray.node.store.errors import StoreError
from snowray.node.store.mark import MARK

LOG_BYTES_KEPT = 16 * 1024 * 1024
"""SQLite cuts a longer log back to this when it starts the log again. It never cuts a shorter one."""


class Watch:
    def __init__(self, directory: Path) -> None:
        # Strings, because this runs twice in every save.
        self._database, self._log, self._mark = (
            str(directory.absolute() / name) for name in (DATABASE, LOG, MARK)
        )
        self._seen = {path: self._stat(path) for path in (self._database, self._log, self._mark)}

    @staticmethod
    def _stat(path: str) -> os.stat_result:
        try:
            return os.stat(path)  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError):
            raise StoreError(f"{Path(path).name} was deleted or moved while the node ran") from None

    def check(self, *, checkpointed: bool = False) -> None:
        """Only a checkpoint writes to the database itself, so at any other time it must be as it was."""
        for path, before in self._seen.items():
            now = self._stat(path)
            if now.st_ino != before.st_ino or now.st_dev != before.st_dev:
                raise StoreError(f"{Path(path).name} was replaced while the node ran")
            if path is not self._database:
                changed = now.st_size < min(before.st_size, LOG_BYTES_KEPT)
            elif changed := (now.st_size, now.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
                changed = not checkpointed
            if changed:
                raise StoreError(f"{Path(path).name} was truncated or overwritten while the node ran")
            self._seen[path] = now
