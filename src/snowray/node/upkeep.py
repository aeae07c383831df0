"""Checking and copying a node's directory. Neither locks or changes it, so the node may be running."""

import shlex
from contextlib import closing
from pathlib import Path

from snowray.errors import InputError
from snowray.node import disk
from snowray.node.application import backup
from snowray.node.application.results import ResultsError
from snowray.node.home import CERTIFICATE, CONFIG, GENESIS, KEY, Papers, check_files, read_papers
from snowray.node.peers.roster import FOLLOWERS
from snowray.node.store.check import Summary, check_database, check_index
from snowray.node.store.database import DATABASE, VERSION, Owner, connect
from snowray.node.store.errors import FAULTS, DamagedError, DamagedIndexError, StoreError, store_error
from snowray.node.store.mark import SaveMark, read_mark, write_mark
from snowray.node.store.migration import migrate
from snowray.node.store.opening import check_current, check_owner, inspect, refusal
from snowray.node.store.reading import read_database, readable
from snowray.render.content import Report, Section, Table

Fields = dict[str, object]
_HEIGHTS_SHOWN = 10
_PAPERS = (CONFIG, CERTIFICATE, GENESIS, KEY)


def _owner(papers: Papers) -> Owner:
    return Owner(papers.identity.key.public_bytes_raw(), papers.charter.committee.terms.chain)


def check_home(path: Path) -> tuple[Report, Fields]:
    """Damage to the store is an answer, in the field `problem`. Any other trouble is an `InputError`."""
    check_files(path, _PAPERS)
    papers = read_papers(path)
    chain = papers.charter.committee.terms.chain.hex()
    title = f"The store of {path}, on chain {chain[:12]}"
    try:
        with readable(path) as store:
            # The mark is read first, so that a running node cannot move it past what is read next.
            mark, found = read_mark(store), inspect(store)
            check_owner(path, found, _owner(papers))
            check_current(found, mark)
            summary = check_database(store / DATABASE, papers.charter.committee, papers.config.keep_blocks)
            if summary.version > 1:
                check_index(store, papers.charter.committee)
    except (StoreError, *FAULTS) as error:
        if not isinstance(store_error(error), DamagedError | DamagedIndexError):
            raise refusal(path, error) from None
        problem = str(refusal(path, error))
        return Report(title, f"{problem}.", []), {"chain": chain, "sound": False, "problem": problem}
    stale = mark is not None and mark.stale
    lack = _lack(summary)
    answer = "The store is sound." if lack is None else f"The store is not whole: {lack}."
    if stale:
        answer += " It is a backup, or its recovery was cut short, so it starts only with --recover."
    elif summary.version < VERSION:
        answer += f" It has format {summary.version}, and the next start upgrades it."
    fields = {
        "chain": chain,
        "sound": lack is None,
        "problem": lack,
        **summary._asdict(),
        "needs_recovery": stale,
    }
    return Report(title, answer, [Section("", [_table(summary)])]), fields


def _lack(summary: Summary) -> str | None:
    if damaged := summary.damaged_blocks:
        heights = ", ".join(map(str, damaged[:_HEIGHTS_SHOWN]))
        more = f" and {len(damaged) - _HEIGHTS_SHOWN:,} more" if len(damaged) > _HEIGHTS_SHOWN else ""
        return (
            f"it has damaged blocks, at height {heights}{more}. No vote is lost, so it needs no --recover. "
            "Request GET /blocks/HEIGHT of each, and the node mends it"
        )
    if summary.missing_blocks:
        return (
            f"it lacks the transactions of {summary.missing_blocks:,} of its blocks, all below height "
            f"{summary.earliest_whole_block}. The running node fetches them from any peer that has them"
        )
    return None


def _table(summary: Summary) -> Table:
    figures = (summary.height, summary.transactions, summary.pruned_blocks, summary.set_number)
    return Table(("Blocks", "Transactions", "Pruned blocks", "Set changes"), [[f"{n:,}" for n in figures]])


def back_up(path: Path, destination: Path) -> tuple[Report, Fields]:
    """The copy is of one instant, and has passed the full check. It leaves out the index."""
    check_files(path, _PAPERS)
    papers = read_papers(path)
    try:
        check_owner(path, inspect(path), _owner(papers))
        with disk.new_directory(destination, "backup", 0o700):
            # The key comes last, so that a copy that was cut short is not taken for a node's directory.
            disk.write_new(destination / DATABASE, b"")
            write_mark(destination, SaveMark(stale=True))
            executed = backup.copy_execution(path, destination)
            summary = copy_store(path, destination, papers)
            copy_papers(path, destination, papers, (path / GENESIS).read_bytes())
    except ResultsError as error:
        raise InputError(str(error)) from None
    except (StoreError, *FAULTS) as error:
        if isinstance(problem := store_error(error), DamagedError):
            raise refusal(path, error) from None
        raise InputError(f"{path} cannot be copied to {destination}: {problem}") from None
    lack = _lack(summary)
    notes = [] if lack is None else [f"Like the store, the copy is not whole: {lack}."]
    left_out = backup.not_copied(path, destination, papers.config)
    notes += backup.notes(papers.config, executed, summary.pruned_blocks, left_out)
    report = Report(
        f"A backup of {path}",
        f"Wrote {destination}. To restore it, make sure that the node is stopped for good, and run: "
        f"snowray node {shlex.quote(str(destination))} --recover",
        [
            Section(
                "",
                [
                    _table(summary),
                    *notes,
                    "The copy has the node's private key and its tokens. Keep it secret.",
                ],
            )
        ],
    )
    chain = papers.charter.committee.terms.chain.hex()
    fields = {"chain": chain, "directory": str(destination), "height": summary.height, "problem": lack}
    return report, fields | {"executed_height": executed, "not_copied": left_out}


def copy_store(path: Path, destination: Path, papers: Papers) -> Summary:
    genesis, copied = papers.charter.committee, destination / DATABASE
    with closing(connect(copied, "rw")) as copy:
        read_database(path / DATABASE, lambda source: source.backup(copy))
    if inspect(destination).version == 1:
        # The old release knows nothing of the mark, and would start the copy.
        migrate(destination, genesis)
    summary = check_database(copied, genesis, papers.config.keep_blocks)
    disk.sync(copied)
    return summary


def copy_papers(path: Path, destination: Path, papers: Papers, genesis: bytes) -> None:
    """All that an operator has put in a directory, with this genesis. The key comes last."""
    for file in (*backup.code_inside(path, papers.config), *_followers(path)):
        _copy_file(path, destination, file)
    for name in _PAPERS:
        content = genesis if name == GENESIS else (path / name).read_bytes()
        disk.write_new(destination / name, content, 0o600 if name in (CONFIG, KEY) else 0o644)


def _followers(path: Path) -> list[Path]:
    return [file.relative_to(path) for file in (path / FOLLOWERS).glob("*") if file.is_file()]


def _copy_file(path: Path, destination: Path, file: Path) -> None:
    (destination / file).parent.mkdir(parents=True, exist_ok=True)
    disk.write_new(destination / file, (path / file).read_bytes())
    for folder in file.parents:
        disk.sync(destination / folder)
