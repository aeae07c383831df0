"""The files that kill -9 would leave, at every step of some work."""

import hashlib
import shutil
import sys

import snowray.node


def files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def crashes(directory, work, scratch):
    """Do the work, and copy the directory before each line of the node's code that finds it changed.

    Another process reads the copies' files as they were, with SQLite's log and drafts half written.
    """
    package, copies, seen = snowray.node.__path__[0], [], set()

    def look(*_):
        state = [(path, path.read_bytes()) for path in sorted(directory.rglob("*")) if _matters(path)]
        digest = hashlib.sha256(b"".join(bytes(path) + content for path, content in state)).digest()
        if digest not in seen:
            seen.add(digest)
            copies.append(scratch / f"crash-{len(copies)}")
            shutil.copytree(directory, copies[-1])
        return look

    def enter(frame, *_):
        name = frame.f_code.co_filename
        return look if name.startswith(package) and frame.f_code.co_name in _WRITERS else None

    before = sys.gettrace()
    sys.settrace(enter)
    try:
        work()
    finally:
        sys.settrace(before)
    look()
    return copies


def _matters(path):
    return path.is_file() and path.suffix not in (".pem", ".json", ".toml", ".db-shm")


_WRITERS = {
    *(
        "write_new",
        "write_whole",
        "drafted",
        "migrate",
        "_drop_log",
        "create_store",
        "_prepare",
        "update_state",
    ),
    *("_begin_recovery", "_set_aside", "__init__", "save", "_commit", "_checkpoint", "prune", "finish"),
    *("_step", "load"),
}
