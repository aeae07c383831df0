"""What an application that does nothing costs a chain: python benchmarks/execution.py

Five validators on loopback, with and without it, in turns. The application is a class of the Python library,
in a child process of each validator, so that is ten processes against five. Needs Linux.
"""

import argparse
import asyncio
import inspect
import statistics
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from network import say
from network_loads import heavy_load, light_load
from network_systems import Snowray, _cpu_s, free_ports

from snowray.node.application.place import PythonClass
from snowray.node.devnet import give_class
from snowray.node.founding import Choices, equal_stakes, found_local


class Nothing:
    def execute(self, state, transaction, block):
        pass


class WithChildren(Snowray):
    def cpu_s(self):
        lists = (Path(f"/proc/{one.pid}/task/{one.pid}/children").read_text() for one in self.processes)
        children = (argparse.Namespace(pid=pid) for some in lists for pid in some.split())
        return super().cpu_s() + sum(map(_cpu_s, children))


@contextmanager
def network(count, rule, *, application):
    port = free_ports(2 * count)
    with TemporaryDirectory() as name, ExitStack() as stack:
        directory = Path(name) / "net"
        charter = found_local(directory, equal_stakes(count), port, Choices(rule=rule))
        if application:
            file = Path(name) / "nothing.py"
            file.write_text(inspect.getsource(Nothing))
            give_class(directory, count, PythonClass(file, "Nothing"))
        commands = [[sys.executable, "-m", "snowray", "node", directory / f"node-{i}"] for i in range(count)]
        yield WithChildren(charter.committee, stack, commands, port)


def main(options):
    figures = {False: [], True: []}
    for application in [False, True] * options.turns:
        with network(options.nodes, options.rule, application=application) as system:
            took, cpu_ms = asyncio.run(light_load(system, options.requests))
            rate, _, cpu_us = asyncio.run(heavy_load(system, seconds=options.seconds))
        figures[application].append((statistics.median(took), rate))
        say(
            "with an application" if application else "with none",
            f"a receipt in {statistics.median(took):.1f} ms, for {cpu_ms:.1f} ms of processor. "
            f"{rate:,.0f} a second, for {cpu_us:.0f} µs of processor each",
        )
    (plain_ms, plain_rate), (ms, rate) = (
        map(statistics.median, zip(*some, strict=True)) for some in figures.values()
    )
    say(
        "the application", f"adds {ms - plain_ms:.1f} ms, and keeps {rate / plain_rate:.2f} of the throughput"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5)
    parser.add_argument("--rule", choices=("ray-bft", "ray-async"), default="ray-bft")
    parser.add_argument("--turns", type=int, default=3, help="how often to run each")
    parser.add_argument("--seconds", type=float, default=8, help="the length of one run at full load")
    parser.add_argument("--requests", type=int, default=100, help="how many to time, one at a time")
    main(parser.parse_args())
