"""Starting a node's application, and joining it to the node."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing
from typing import NamedTuple

from snowray.errors import InputError
from snowray.node.application.calls import Calls
from snowray.node.application.executor import Executor
from snowray.node.application.results import Results, ResultsError
from snowray.node.home import Home
from snowray.node.validator import Node
from snowray.protocol.proofs.comparing import Divergence
from snowray.protocol.proofs.state_sealing import Execution


class Opened(NamedTuple):
    calls: Calls
    results: Results
    execution: Execution

    def join(self, node: Node) -> Executor:
        """The node must have been made with `execution`."""
        if node.machine.states is None:
            raise RuntimeError("the node was made with no execution")
        node.application = Executor(node, node.machine.states, self.calls, self.results)
        return node.application


@asynccontextmanager
async def open_application(home: Home) -> AsyncIterator[Opened | None]:
    """A class that cannot be run is an `InputError`. A server of the operator's may start later."""
    if home.config.application is None:
        yield None
        return
    with ExitStack() as stack:
        try:
            results = stack.enter_context(closing(Results(home.path)))
            results.check_history(home.store.tip()[0], home.store.hashes)
        except ResultsError as error:
            raise InputError(str(error)) from None
        calls, seal, found = (
            Calls(home.config.application, home.path),
            results.notes.seal,
            results.notes.divergence,
        )
        if seal is not None and list(home.store.hashes(seal.height, 1)) != [seal.block]:
            seal = None
        try:
            await calls.start()
            yield Opened(calls, results, Execution(results, seal, found and Divergence(*found)))
        finally:
            await calls.stop()
