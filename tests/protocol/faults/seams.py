"""The few places where a run reaches into the protocol. None of them changes a rule."""

from contextlib import contextmanager
from dataclasses import replace
from functools import cache

from pytest import MonkeyPatch

from snowray.finality.async_certificate import certify_async
from snowray.protocol import committee, decision, pacing, turns
from tests.protocol.faults.plan import WEAK_BITS, WEAK_THRESHOLD
from tests.protocol.faults.stances import WatchedBallot


@cache
def _certify(validators, max_faulty, bits):
    certificate = certify_async(validators, max_faulty, bits)
    return replace(certificate, threshold=WEAK_THRESHOLD) if bits == WEAK_BITS else certificate


@contextmanager
def seams(world):
    with MonkeyPatch.context() as patch:
        patch.setattr(decision, "Ballot", WatchedBallot)
        patch.setattr(committee, "certify_async", _certify)
        if world.plan.sample_sizes:
            patch.setattr(pacing, "sample_size", lambda *_, **__: world.rng.choice(world.plan.sample_sizes))
        if world.plan.relays:
            patch.setattr(turns, "_FAN_OUT", 2)
            patch.setattr(turns, "_DIRECT_BYTES", 0)
            patch.setattr(turns, "_SMALL_BLOCK_BYTES", 0)
        yield
