"""A small blocking client for a chain's HTTP interface, and an offline check of its proofs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self, TypeVar
from urllib.parse import quote

import msgspec

from snowray.client._endpoint import Endpoint, HttpReply
from snowray.protocol.proofs.document import Pin, ProofError, Proven, Result, parse_proof

if TYPE_CHECKING:
    from snowray.protocol.chain.committee import Committee

__all__ = [
    "Answer",
    "Block",
    "Client",
    "NodeError",
    "NotFinalError",
    "ProofError",
    "Proven",
    "Receipt",
    "Result",
    "Status",
    "Validator",
    "ValidatorSet",
    "verify_proof",
]

# Beyond the node's own wait, so that its answer comes first.
_GRACE_S = 10
_QUIET_S = 5
"""With several nodes: how long to wait for a connection, or on a silent stream, before trying the next."""
_UNKNOWN, _PRUNED, _BUSY = 404, 410, 429
_Reply = TypeVar("_Reply")


class Receipt(msgspec.Struct, frozen=True):
    """`height` and `index` are None until the transaction is final, and `result` until it is executed."""

    id: str
    height: int | None
    index: int | None
    result: Result | None = None


class Answer(msgspec.Struct, frozen=True):
    """An application's answer, in the state after block `height`."""

    answer: Any
    height: int


class Block(msgspec.Struct, frozen=True):
    height: int
    hash: str
    parent: str
    proposer: int
    signature: bytes
    transactions: list[bytes]
    time: int | None = None
    """Milliseconds since 1970. A block of `ray-async` has none."""
    change: "ValidatorSet | None" = None
    """The set that this block puts in force, from the next height."""


class Status(msgspec.Struct, frozen=True):
    chain: str
    name: str
    height: int
    hash: str
    polls: int
    estimate: float
    upper_bound: float
    beta_star: int | None
    heard_stake: float | None
    latency_ms: float | None
    peers: int
    pending: int
    round_ms: int
    certificate: dict[str, Any]
    # The first release sends none of these.
    release: str | None = None
    role: str = "validator"
    set_number: int = 0
    halted: bool | None = None
    recovery_target: int | None = None
    may_stop: bool | None = None
    # A release that sends none of these runs only `ray-async`.
    rule: str = "ray-async"
    view: int = 0
    view_changes: int = 0
    # Only a node with an application has these.
    executed_height: int | None = None
    state: str | None = None
    diverged_height: int | None = None
    application_error: str | None = None


class Validator(msgspec.Struct, frozen=True):
    """`key` is hexadecimal, and `certificate` is PEM."""

    name: str
    stake: int
    address: str
    key: str
    certificate: str


class ValidatorSet(msgspec.Struct, frozen=True):
    """`height` and `hash` are of the block that put it in force: for set 0, they are 0 and the chain's id."""

    number: int
    height: int
    hash: str
    validators: list[Validator]
    terms: dict[str, Any] | None = None
    """Its rule, max-faulty and limits. None from a node of an older release."""
    terms_stated: bool = False
    """Whether a change of this set must state terms. If not, they are still those of the genesis."""


class _Receipts(msgspec.Struct):
    receipts: list[Receipt]


class _Peers(msgspec.Struct):
    peers: list[dict[str, Any]]


class _Problem(msgspec.Struct):
    error: str


class NodeError(Exception):
    """The node refused a request. `status` is HTTP's: 429 asks you to try again."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


class NotFinalError(NodeError):
    """Some node may have taken the transaction, so it may still land. It is safe to send again."""


class _BrokenOffError(NotFinalError, ConnectionError):
    """Callers that catch `OSError` for a broken connection catch this too."""


class _SilenceError(NotFinalError, TimeoutError):
    """Callers that catch `TimeoutError` for a silent node catch this too."""


class Client:
    """It keeps its connections open, and can serve many threads.

    A node that cannot be reached, or that breaks off, raises `OSError`. Given several nodes of one chain, it
    stays with one until that fails, and raises only when it has tried them all. Once any node may have taken
    a submission, the error is a `NotFinalError`, whatever the others say.
    """

    def __init__(
        self,
        url: str | Sequence[str] = "http://127.0.0.1:7700",
        *,
        token: str | Mapping[str, str] | None = None,
        timeout: float = 30,
    ):
        """`token` is for every node, or by URL. `timeout` is the seconds to wait at each node, up to 300."""
        urls = [url] if isinstance(url, str) else list(url)
        if not urls:
            raise ValueError("give at least one URL, such as http://127.0.0.1:7700")
        tokens = token if isinstance(token, Mapping) else dict.fromkeys(urls, token)
        if strays := [one for one in tokens if one not in urls]:
            raise ValueError(f"there is a token for {strays[0]!r}, which is not one of the URLs")
        self._quiet_s = None if len(urls) == 1 else min(timeout, _QUIET_S)
        self._nodes = [Endpoint(one, tokens.get(one), self._quiet_s) for one in urls]
        self._current = 0
        self._timeout = timeout

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections that are not in use. A later call opens new ones."""
        for node in self._nodes:
            node.close()

    def submit(self, transaction: bytes, *, wait: bool = True) -> Receipt:
        """The same bytes land once, however often and wherever they are sent."""
        return self._call(Receipt, f"/tx?wait={wait}&timeout={self._timeout}", transaction)

    def submit_batch(self, transactions: Sequence[bytes], *, wait: bool = True) -> list[Receipt]:
        """A receipt for each, in order. They can land in different blocks."""
        # A memoryview refuses text, which the node would read as base64.
        body = msgspec.json.encode({"transactions": [memoryview(one) for one in transactions]})
        return self._call(_Receipts, f"/txs?wait={wait}&timeout={self._timeout}", body).receipts

    def submit_change(self, change: bytes) -> ValidatorSet:
        """Send a file that `snowray set sign` has signed. Returns the new set once the change is final."""
        return self._call(ValidatorSet, f"/validators?timeout={self._timeout}", change)

    def lookup(self, id: str) -> Receipt | None:
        """None if no node that answers knows the transaction."""
        found = self._find(f"/tx/{quote(id, safe='')}")
        return None if found is None else msgspec.json.decode(found, type=Receipt)

    def block(self, height: int) -> Block | None:
        """None if no node that answers has that height final."""
        found = self._find(f"/blocks/{height}")
        return None if found is None else msgspec.json.decode(found, type=Block)

    def proof(self, id: str, *, pin: int | None = None, result: bool = True) -> bytes | None:
        """A JSON document for `verify_proof`, or None if the transaction is not final.

        With `pin`, it leads to the block at that height, and needs no signatures. Otherwise, on a chain with
        an application, it also proves the `result`.
        """
        return self._proof(f"/tx/{quote(id, safe='')}", pin, "" if result else "&result=false")

    def state_proof(self, height: int) -> bytes | None:
        """Of the hash of the application's state after that block."""
        return self._proof(f"/state/{height}", None)

    def query(
        self,
        request: object,
        *,
        genesis: bytes | None,
        using: Callable[[Any, Any], object] | None = None,
        min_height: int = 0,
    ) -> Answer:
        """Ask the application, and check its answer against `genesis`. With None, it trusts the node.

        A request for `{"keys": [...]}` needs nothing else. Any other is worked out again from the proven
        keys, `using` the application's own `query` method. A node may answer from any state at or after
        `min_height`, so pass a receipt's height to see its effects. Raises `ProofError`.
        """
        from snowray.app import interface
        from snowray.app.proofs import check_answer

        least = min_height if genesis is None else max(min_height, 1)
        path, body = f"/query?min_height={least}&timeout={self._timeout}", msgspec.json.encode(request)
        reply = self._ask_each(path, body, self._timeout + _GRACE_S, [])
        try:
            said = msgspec.json.decode(reply, type=interface.Answer)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ProofError(f"the node's reply is not an answer: {str(error)[:200]}") from None
        if genesis is None:
            return Answer(said.answer, said.height)
        if said.height < least:
            raise ProofError(f"the answer is of height {said.height}, and {least} was asked for")
        proven = verify_proof(self.state_proof(said.height) or b"", genesis)
        if proven.state is None or proven.height != said.height:
            raise ProofError(f"the node did not prove the state at height {said.height}")
        return Answer(check_answer(request, said, bytes.fromhex(proven.state), using), said.height)

    def block_proof(self, height: int, *, pin: int | None = None) -> bytes | None:
        return self._proof(f"/blocks/{height}", pin)

    def blocks(self, start: int = 1, to: int | None = None) -> Iterator[Block]:
        """Every final block from `start` on, up to and including `to`, or else without end.

        Raises `ConnectionError` when the node stops, and `NodeError` with status 410 at a pruned block. With
        several nodes it goes on at the next instead.
        """
        place, last, errors = self._current, None, list[Exception]()
        while to is None or max(start, 1) <= to:
            try:
                for block in self._stream(self._nodes[place], start, to):
                    if last is not None and (block.height, block.parent) != (last.height + 1, last.hash):
                        raise NodeError(
                            409, f"the next block does not follow {last.height}: the chains differ"
                        )
                    last, start, errors = block, block.height + 1, []
                    yield block
                    if block.height == to:
                        return
                # The chain may be idle, or this node cut off from it.
                errors = []
            except (OSError, NodeError) as error:
                errors.append(error)
                if not _is_worth_another_node(error):
                    raise
                if len(errors) == len(self._nodes):
                    raise max(errors, key=_weight) from None
            place = (place + 1) % len(self._nodes)

    def status(self) -> Status:
        return self._call(Status, "/status")

    def health(self) -> bool:
        """Whether a node answers, and has no work that has waited long for finality."""
        try:
            self._ask("/health")
        except (OSError, NotFinalError):
            return False
        return True

    def validators(self, height: int | None = None) -> ValidatorSet:
        """The set that decides that height, or by default the next. A later height is a `NodeError`, 404."""
        return self._call(ValidatorSet, "/validators" + ("" if height is None else f"?height={height}"))

    def peers(self) -> list[dict[str, Any]]:
        return self._call(_Peers, "/peers").peers

    def genesis(self) -> bytes:
        """The node's genesis.json. To verify proofs, use a copy from a source that you trust."""
        return self._ask("/genesis")

    def _stream(self, node: Endpoint, start: int, to: int | None) -> Iterator[Block]:
        """It ends without an error only if it has been quiet, and there is another node to try."""
        path, begun = f"/blocks?from={start}" + ("" if to is None else f"&to={to}"), False
        try:
            with node.stream(path, self._quiet_s) as lines:
                if lines.status >= 300:
                    raise _error(HttpReply(lines.status, lines.reason, lines.read()))
                begun = True
                for line in lines:
                    if not line.endswith(b"\n"):
                        break
                    block = msgspec.json.decode(line, type=Block)
                    start = block.height + 1
                    yield block
            raise ConnectionError("the node ended the stream of blocks")
        except TimeoutError:
            if self._quiet_s is None or not begun:
                raise
        except ConnectionError:
            if begun:
                self._raise_if_pruned(node, max(start, 1))
            raise

    def _raise_if_pruned(self, node: Endpoint, height: int) -> None:
        """Ask why a stream ended, since a node of an older release does not say."""
        with suppress(OSError):
            reply = node.ask(f"/blocks/{height}", None, min(self._timeout, _QUIET_S), lambda _: None)
            if reply.status == _PRUNED:
                raise _error(reply) from None

    def _proof(self, path: str, pin: int | None, more: str = "") -> bytes | None:
        query = f"timeout={self._timeout}" + ("" if pin is None else f"&pin={pin}")
        return self._find(f"{path}/proof?{query}{more}", waits=True)

    def _find(self, path: str, *, waits: bool = False) -> bytes | None:
        try:
            return self._ask(path, waits=waits)
        except NodeError as error:
            if error.status == _UNKNOWN:
                return None
            raise

    def _call(self, kind: type[_Reply], path: str, body: bytes | None = None) -> _Reply:
        return msgspec.json.decode(self._ask(path, body, waits=body is not None), type=kind)

    def _ask(self, path: str, body: bytes | None = None, *, waits: bool = False) -> bytes:
        doubts = list[Exception]()
        try:
            return self._ask_each(path, body, self._timeout + (_GRACE_S if waits else 0), doubts)
        except (OSError, NodeError) as error:
            if body is None or not doubts or isinstance(error, NotFinalError):
                raise
            raise _in_doubt(doubts[0], error) from None

    def _ask_each(self, path: str, body: bytes | None, timeout: float, doubts: list[Exception]) -> bytes:
        """It adds to `doubts` the error of each attempt that a node may have acted on."""
        first, errors = self._current, list[Exception]()
        for place in [*range(first, len(self._nodes)), *range(first)]:
            try:
                reply: HttpReply = self._nodes[place].ask(path, body, timeout, doubts.append)
                if reply.status >= 500:
                    doubts.append(_error(reply))
                if reply.status >= 300:
                    raise _error(reply)
            except (OSError, NodeError) as error:
                if not _is_worth_another_node(error):
                    raise
                only_lacks_it = isinstance(error, NodeError) and error.status in (_UNKNOWN, _PRUNED)
                if place == self._current and not only_lacks_it:
                    self._current = (place + 1) % len(self._nodes)
                errors.append(error)
            else:
                return reply.body
        raise max(errors, key=_weight)


def _error(reply: HttpReply) -> NodeError:
    try:
        message = msgspec.json.decode(reply.body, type=_Problem).error
    except (msgspec.DecodeError, UnicodeDecodeError):
        message = reply.reason
    return (NotFinalError if reply.status in (503, 504) else NodeError)(reply.status, message)


def _in_doubt(doubt: Exception, last: Exception) -> NotFinalError:
    """It is also an `OSError` if no node gave any answer."""
    message = f"it may still land, after this: {doubt}" + ("" if last is doubt else f". Then: {last}")
    if isinstance(last, TimeoutError):
        return _SilenceError(504, message)
    status = doubt.status if isinstance(doubt, NodeError) else 503
    return (_BrokenOffError if isinstance(last, OSError) else NotFinalError)(status, message)


def _is_worth_another_node(error: Exception) -> bool:
    return (
        not isinstance(error, NodeError) or error.status >= 500 or error.status in (_UNKNOWN, _PRUNED, _BUSY)
    )


def _weight(error: Exception) -> int:
    """Which of several nodes' errors to raise. That a transaction may still land matters most."""
    if not isinstance(error, NodeError):
        return 0
    return 3 if isinstance(error, NotFinalError) else 1 if error.status == _UNKNOWN else 2


def verify_proof(proof: bytes, genesis: bytes, *, pin: tuple[int, str] | None = None) -> Proven:
    """Check a proof offline against the contents of genesis.json. Raises `ProofError` if it does not hold.

    Compare the result's `id` or `hash` with what you asked about. `pin` is the height and hash of a block
    that you know to be final: the proof must then hold even if the keys of all earlier sets were stolen.
    """
    from snowray.protocol.proofs.verifying import check_proof

    pinned = None if pin is None else Pin(pin[0], pin[1].lower())
    return check_proof(_first_set(genesis), parse_proof(proof), pinned)


@lru_cache(1)
def _first_set(genesis: bytes) -> "Committee":
    from snowray.node.genesis import parse_genesis

    return parse_genesis(genesis).committee
