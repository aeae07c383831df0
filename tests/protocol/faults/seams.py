"""The few places where a run reaches into the protocol. Only the weak threshold changes a rule."""

from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial

from pytest import MonkeyPatch

from snowray.finality.async_certificate import certify_async
from snowray.protocol.agreement.ray_async import decision, pacing, rule
from snowray.protocol.blocks import turns
from tests.protocol.faults.stances import WatchedBallot


@cache
def _certify(weak_threshold, validators, max_faulty, bits):
    certificate = certify_async(validators, max_faulty, bits)
    return replace(certificate, threshold=weak_threshold) if weak_threshold else certificate


@contextmanager
def seams(world):
    with MonkeyPatch.context() as patch:
        patch.setattr(decision, "Ballot", WatchedBallot)
        patch.setattr(rule, "certify_async", partial(_certify, world.plan.weak_threshold))
        if world.plan.sample_sizes:
            patch.setattr(pacing, "sample_size", lambda *_, **__: world.rng.choice(world.plan.sample_sizes))
        if world.plan.relays:
            patch.setattr(turns, "_FAN_OUT", 2)
            patch.setattr(turns, "_DIRECT_BYTES", 0)
            patch.setattr(turns, "_SMALL_BLOCK_BYTES", 0)
        yield
