"""The few places where a run reaches into the protocol. Only the weak thresholds change a rule."""

from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial

from pytest import MonkeyPatch

from snowray.finality.async_certificate import certify_async
from snowray.finality.bft_certificate import certify_bft
from snowray.protocol.agreement.ray_async import decision, pacing
from snowray.protocol.agreement.ray_async import rule as async_rule
from snowray.protocol.agreement.ray_bft import ballot, listening, sampler
from snowray.protocol.agreement.ray_bft import rule as bft_rule
from snowray.protocol.blocks import turns
from snowray.protocol.chain.committee import Committee
from tests.protocol.faults.ray_async.whims import WatchedBallot

_sample = Committee.sample


@cache
def _certify(certify, weak_threshold, *terms, **named):
    certificate = certify(*terms, **named)
    return replace(certificate, threshold=weak_threshold) if weak_threshold else certificate


def _noted_sample(committee, draws, random_bits):
    """A node's draws are among the things that it is given. Single ones only choose whom to follow."""
    weights, node = _sample(committee, draws, random_bits), random_bits.__self__.node
    if draws > 1:
        node.draws[node.machine.height].append((node.world.now, dict(weights)))
    return weights


@contextmanager
def seams(world):
    plan = world.plan
    with MonkeyPatch.context() as patch:
        weak = plan.weak_threshold
        async_weak = weak if plan.rule == "ray-async" else None
        patch.setattr(async_rule, "certify_async", partial(_certify, certify_async, async_weak))
        patch.setattr(bft_rule, "certify_bft", partial(_certify, certify_bft, weak))
        if plan.sample_sizes:
            sizer = pacing if plan.rule == "ray-async" else sampler
            patch.setattr(sizer, "sample_size", lambda *_, **__: world.rng.choice(plan.sample_sizes))
        if plan.rule == "ray-async":
            patch.setattr(decision, "Ballot", WatchedBallot)
        elif plan.polls != "everyone followed":
            _listen_as_a_large_set(patch, plan)
        if plan.relays:
            patch.setattr(turns, "_FAN_OUT", 2)
            patch.setattr(turns, "_DIRECT_BYTES", 0)
            patch.setattr(turns, "_SMALL_BLOCK_BYTES", 0)
        yield


def _listen_as_a_large_set(patch, plan):
    patch.setattr(listening, "CENSUS_LIMIT", 0)
    patch.setattr(listening, "SPARE", 0)
    patch.setattr(listening, "WATCHERS", plan.watchers)
    patch.setattr(listening.Listening, "_sampling_pays", lambda _, committee, *__: committee.terms.sampling)
    patch.setattr(ballot, "EARLY_PRECOMMIT_THRESHOLD", plan.early_threshold)
    patch.setattr(Committee, "sample", _noted_sample)
