import random
import shutil
import socket
from contextlib import ExitStack

import pytest

from snowray.node.address import LOOPBACK, Address
from snowray.node.founding import Choices, equal_stakes, found_local, found_operator
from tests.node.harness import Cluster, Hosted

_BLOCK = 32


@pytest.fixture
def port():
    """The first of 31 free ports, below the kernel's own range. Holding the one before claims them."""
    for first in random.SystemRandom().sample(range(10_000, 30_000, _BLOCK), 200):
        with ExitStack() as stack:
            try:
                stack.enter_context(socket.create_server(("127.0.0.1", first)))
                for other in range(first + 1, first + _BLOCK):
                    socket.create_server(("127.0.0.1", other)).close()
            except OSError:
                continue
            yield first + 1
            return
    pytest.fail("no free ports")


@pytest.fixture
def found(tmp_path, port):
    """Make a network of this many equal validators, or with these stakes, and give its directory."""

    def network(count, name="net", **choices):
        stakes = equal_stakes(count) if isinstance(count, int) else count
        found_local(tmp_path / name, stakes, port, Choices(**choices))
        return tmp_path / name

    return network


@pytest.fixture
def host():
    """Run a validator on a thread of this process, until the test ends."""
    with ExitStack() as stack:
        yield lambda path, **flags: stack.enter_context(Hosted(path, **flags))


@pytest.fixture
def alone(found, host):
    """A network of one, which finalizes by itself."""
    return host(found(1) / "node-0")


@pytest.fixture
def stuck(found, host):
    """One of five, which finalizes nothing."""
    return host(found(5) / "node-0")


@pytest.fixture
def pair(found, host):
    """A validator with enough stake to finalize alone, and the directory of the other."""
    net = found({"large": 9, "small": 1})
    return host(net / "node-0"), net / "node-1"


@pytest.fixture
def outsider(tmp_path, port):
    """Make the directory of a node that has a network's genesis and is not in it. Numbers go up to 7."""

    def directory(net, number=0):
        path = tmp_path / f"outsider-{number}"
        found_operator(path, Address(LOOPBACK, port + 22 + number), port + 14 + number)
        shutil.copy(net / "genesis.json", path)
        return path

    return directory


@pytest.fixture
def clusters(port):
    """Give the real processes of a network's directory, not yet started."""
    made = []
    yield lambda directory: made.append(Cluster(directory, port)) or made[-1]
    for cluster in made:
        cluster.kill(*cluster.processes)


@pytest.fixture
def cluster(found, clusters):
    """Five real processes, not yet started."""
    return clusters(found(5))
