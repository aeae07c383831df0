"""The warning before `--recover` marks a sound store, and `--cancel-recovery`."""

import io
import shutil

import pytest

from snowray.cli import node as command
from snowray.errors import InputError
from snowray.node import service
from snowray.node.home import open_home
from snowray.node.store import opening
from snowray.node.store.opening import inspect
from snowray.protocol.storage import Save, Undecided
from tests.node.store.chains import Grower, ruin
from tests.node.store.crashes import files


def start(path, *transactions, **flags):
    """Whether it is recovering."""
    with open_home(path, **flags) as home:
        for transaction in transactions:
            Grower(home).grow(transaction)
        return home.store.recovering()


def cannot_cancel(path):
    with pytest.raises(InputError, match=r"cannot be cancelled|--recover"):
        start(path, cancel=True)


def test_a_needless_recovery_is_warned_of_and_cancelled_after_restarts(path, caplog):
    start(path, b"a")
    assert start(path, b"fetched", recover=True)
    assert start(path, recover=True)
    assert caplog.text.count("looks sound") == caplog.text.count("--cancel-recovery undoes it") == 1
    assert start(path, b"fetched too")
    assert not start(path, cancel=True)
    assert not start(path)


def test_a_recovery_that_was_interrupted_in_its_check_is_cancelled(path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    start(path, b"a")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(opening, "check_database", interrupt)
        start(path, recover=True)
    assert not start(path, cancel=True)


def test_a_hold_outlives_a_cancelled_recovery_and_one_that_was_replaced_forbids_it(path):
    with open_home(path) as home:
        home.store.save(Save(undecided=(held := Undecided(1, Grower(home).block([b"held"])))))
    start(path, recover=True)
    with open_home(path, cancel=True) as home:
        assert home.store.undecided().hold.hash == held.hold.hash
    with open_home(path, recover=True) as home:
        home.store.save(Save(undecided=Undecided(1)))
    cannot_cancel(path)


def put_in_place(old, path, names="*", copy=shutil.copy):
    for file in old.glob(names):
        if file.is_file():
            copy(file, path / file.name)


LOSSES = {
    "a copy moved into place": lambda old, path: (shutil.rmtree(path), old.rename(path)),
    "a copy copied into place": lambda old, path: (shutil.rmtree(path), shutil.copytree(old, path)),
    "files overwritten": put_in_place,
    "files overwritten with their times": lambda old, path: put_in_place(old, path, copy=shutil.copy2),
    "the database and mark overwritten": lambda old, path: put_in_place(old, path, "chain.[dm]*"),
    "the database overwritten": lambda old, path: put_in_place(old, path, "chain.db"),
    "a lost database": lambda old, path: (path / "chain.db").unlink(),
    "a lost disk": lambda old, path: [file.unlink() for file in path.glob("chain.*")],
    "a ruined block": lambda old, path: ruin(path, b"payload 1"),
}


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("copied_while_recovering", [False, True])
def test_a_store_that_may_have_forgotten_is_never_cancelled(path, tmp_path, name, copied_while_recovering):
    start(path, b"payload 1", recover=copied_while_recovering)
    old = shutil.copytree(path, tmp_path / "old")
    start(path, b"payload 2", cancel=True)
    LOSSES[name](old, path)
    for flags in ({"recover": True}, {}, {"recover": True}):
        assert start(path, **flags)
        cannot_cancel(path)


def test_a_backup_is_never_cancelled_and_is_not_asked_about(path, tmp_path, snowray, caplog):
    start(path, b"a")
    snowray("backup", path, copy := tmp_path / "copy")
    cannot_cancel(copy)
    assert start(copy, recover=True)
    cannot_cancel(copy)
    assert "looks sound" not in caplog.text


def test_a_copy_that_has_run_is_cancellable_only_after_a_recovery_has_ended(path, tmp_path, caplog):
    start(path, b"a")
    copy = shutil.copytree(path, tmp_path / "copy")
    start(copy, b"b")
    start(copy, recover=True)
    assert "cannot be undone" in caplog.text
    cannot_cancel(copy)
    with open_home(copy) as home:
        home.store.save(Save(recovered=True))
    assert start(copy, recover=True)
    assert not start(copy, cancel=True)


def test_a_directory_that_was_shipped_after_init_is_cancellable_once_it_has_run(path, tmp_path):
    shipped = shutil.copytree(path, tmp_path / "shipped")
    start(shipped, b"a")
    assert start(shipped, recover=True)
    assert not start(shipped, cancel=True)


@pytest.mark.parametrize(
    ("attended", "typed", "flags", "marked"),
    [(True, "\n", [], False), (True, "y\n", [], True), (True, "", ["--yes"], True), (False, "", [], True)],
)
def test_only_a_terminal_is_asked(path, snowray, monkeypatch, caplog, attended, typed, flags, marked):
    start(path, b"a")
    before = files(path)
    monkeypatch.setattr(service.asyncio, "run", lambda main: main.close())
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    if attended:
        monkeypatch.setattr(command, "is_attended", lambda: True)
    assert snowray("node", path, "--recover", *flags).status == (0 if marked else 2)
    assert "looks sound" in caplog.text
    assert (inspect(path).recovering, files(path) != before) == (marked, marked)
