"""`snowray verify`: check a proof of finality offline."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from snowray.cli.options import NO, OK, Json, show
from snowray.errors import InputError

if TYPE_CHECKING:
    from snowray.protocol.proofs.document import Proven

_SIGNERS_SHOWN = 10


def verify(
    file: Annotated[
        Path,
        Parameter(
            help="A proof from a node, such as the reply to /tx/ID/proof, or - for standard input.",
            allow_leading_hyphen=True,
        ),
    ],
    /,
    *,
    genesis: Annotated[Path, Parameter(help="The chain's genesis.json, from a source that you trust.")],
    pin: Annotated[
        str | None,
        Parameter(help="HEIGHT:HASH of a block that you know is final. No earlier set is trusted."),
    ] = None,
    json: Json = False,
) -> int:
    """Check offline that a transaction or a block is final, and what an application made of it.

    Exits 0 if the proof holds, even of a transaction that failed. Exits 1 if it is cut, altered, malformed
    or short of signatures.
    """
    from msgspec import to_builtins

    from snowray.node.genesis import parse_genesis
    from snowray.node.home import GENESIS, read_file
    from snowray.protocol.proofs.document import MAX_PROOF_BYTES, Pin, ProofError, parse_proof
    from snowray.protocol.proofs.verifying import check_proof
    from snowray.render.content import Report, Section, Severity, Verdict

    pinned = None if pin is None else Pin(*_parse_pin(pin))
    first = read_file(genesis / GENESIS if genesis.is_dir() else genesis, parse_genesis).committee
    with sys.stdin.buffer if str(file) == "-" else file.open("rb") as source:
        text = source.read(MAX_PROOF_BYTES + 1)
    title = f"Chain {first.terms.chain.hex()[:12]}"
    try:
        proven = check_proof(first, parse_proof(text), pinned)
    except ProofError as error:
        report = Report(title, f"{error}.", [], Verdict(Severity.SERIOUS, "Not proven"))
        show(report, {"valid": False, "error": str(error)}, json=json)
        return NO
    facts, answer = [f"Block {proven.hash}"], f"block {proven.height} is final."
    if proven.id is not None:
        facts.append(f"Transaction {proven.id}")
        answer = f"the transaction is final, at height {proven.height} and index {proven.index}."
    verdict = Verdict(Severity.GOOD, "Proven")
    if (result := proven.result) is not None:
        facts.append(f"Result code {result.code}, data {_shown(result.data)}")
        answer += f" It failed, with code {result.code}." if result.code else " It succeeded."
        verdict = Verdict(Severity.WARNING, "Proven to have failed") if result.code else verdict
    if proven.state is not None:
        facts.append(f"State after the block {proven.state}")
    report = Report(title, answer, [Section("", facts), Section("", _signing(proven))], verdict)
    show(report, {"valid": True, **to_builtins(proven)}, json=json)
    return OK


def _shown(data: bytes) -> str:
    """As quoted text if it is that, and otherwise in hexadecimal."""
    text = data.decode(errors="surrogateescape")
    return repr(text) if text.isprintable() else f"0x{data.hex()}"


def _signing(proven: "Proven") -> list[str]:
    from snowray.render.numbers import percent_down

    share, weakest, signers = proven.signed_share, proven.weakest_share, proven.signers
    if share is None or weakest is None:
        return ["It leads to the pinned block, or to the genesis itself, so it trusts no key."]
    who = "1 validator" if len(signers) == 1 else f"{len(signers):,} validators"
    lines = [f"Signed by {who} of set {proven.set_number}, with {percent_down(share)} of its stake:"]
    lines += signers[:_SIGNERS_SHOWN]
    if len(signers) > _SIGNERS_SHOWN:
        lines.append(f"and {len(signers) - _SIGNERS_SHOWN:,} more, which --json lists.")
    if weakest < share:
        lines.append(
            f"It also trusts an earlier set, of which only {percent_down(weakest)} signed. To avoid that, "
            "--pin a later change of the set."
        )
    return lines


def _parse_pin(text: str) -> tuple[int, str]:
    found = re.fullmatch(r"([1-9][0-9]{0,17}):([0-9a-f]{64})", text.strip().lower())
    if not found:
        raise InputError(f"--pin takes HEIGHT:HASH, a height from 1 and 64 hexadecimal digits, not {text!r}")
    return int(found[1]), found[2]
