"""What `devnet` says."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.live import Live

from snowray.client import Status
from snowray.node.address import LOOPBACK
from snowray.node.devnet import Sighting
from snowray.node.init_report import guarantee
from snowray.protocol.chain.committee import Committee
from snowray.render.content import Report, Section, Table
from snowray.render.numbers import percent_up, rounds
from snowray.render.terminal import console, rich_table


def describe_devnet(directory: Path, committee: Committee, base_port: int) -> Report:
    notes = [
        "Estimate, Bound and β* are indicators of dissent and speed, not of safety.",
        "Kill a validator to see dissent. β* reads 'waits' when too many are down. Ctrl-C stops all.",
    ]
    return Report(
        f"A throwaway network in {directory}",
        f"Send a transaction: curl -d hello http://{LOOPBACK}:{base_port}/tx",
        [Section("", [*guarantee(committee), *notes])],
    )


def devnet_table(sightings: Sequence[Sighting]) -> Table:
    rows = []
    executes = any(one.status and one.status.executed_height is not None for one in sightings)
    for i, (url, pid, running, status) in enumerate(sightings):
        figures = ["-"] * 5 + ["silent" if running else "down"]
        if status is not None:
            latency = "-" if status.latency_ms is None else f"{status.latency_ms:,.0f} ms"
            dissent = [f"{status.estimate:.1%}", percent_up(max(status.upper_bound, 1e-4), 2)]
            forecast = [*dissent, rounds(status.beta_star, "waits")] if status.polls else ["-"] * 3
            figures = [f"{status.height:,}", *forecast, latency, f"{status.peers}/{len(sightings) - 1}"]
        if executes:
            figures.append(_state(status))
        rows.append([str(i), url.rpartition(":")[2], str(pid), *figures])
    columns = ("Node", "Port", "PID", "Height", "Estimate", "Bound", "β*", "Latency", "Peers")
    return Table((*columns, "State") if executes else columns, rows)


def _state(status: Status | None) -> str:
    if status is None:
        return "-"
    if status.diverged_height is not None:
        return "differs"
    return "failing" if status.application_error else (status.state or "-")[:8]


@contextmanager
def live_table() -> Iterator[Callable[[Sequence[Sighting]], None]]:
    """Redrawn in place on a terminal. Elsewhere it is printed again whenever it changes."""
    out = console()
    last: Table | None = None

    def update(sightings: Sequence[Sighting]) -> None:
        nonlocal last
        if (table := devnet_table(sightings)) != last:
            last = table
            if out.is_terminal:
                live.update(rich_table(table), refresh=True)
            else:
                out.print(rich_table(table), "")

    out.print()
    with Live(console=out, auto_refresh=False) as live:
        yield update
