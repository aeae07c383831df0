"""A verdict on ray-bft follows from the certificate and the runs, and changes when they do."""

from dataclasses import replace
from types import SimpleNamespace

import msgspec
import pytest

import snowray
from snowray.design.paper.bft_measure import BftMeasurements
from snowray.design.paper.bft_report import bft_claims
from snowray.design.paper.verdicts import Claim
from snowray.finality.bft_certificate import certify_bft

NAMES = ("average", "threshold", "misses", "rare misses", "adversary", "forks", "rounds", "static")
PUBLISHED = [Claim(name, "", "simulation", "does not hold") for name in NAMES]
PAPER = SimpleNamespace(rounds={"static": [SimpleNamespace(median_rounds=14)] * 4})


@pytest.fixture(scope="module")
def healthy():
    (run,) = snowray.wan(validators=4, rule="ray-bft", round_trip=50).results
    return BftMeasurements(certify_bft(1000, sampling=True), [run], run, [run] * 4, [run] * 4, [run], run)


def failing(found):
    verdicts = zip((*NAMES, "progress", "time"), bft_claims(PUBLISHED, PAPER, found), strict=True)
    return {
        name for name, row in verdicts if row not in PUBLISHED and row.verdict not in ("holds", "not needed")
    }


def test_a_weaker_certificate_loses_its_claim(healthy):
    assert not failing(healthy)
    assert failing(replace(healthy, certificate=certify_bft(1000, 0.3, sampling=True))) == {"forks"}
    assert failing(replace(healthy, certificate=certify_bft(1000, bits=100, sampling=True))) == {"forks"}
    assert failing(replace(healthy, certificate=certify_bft(1000, 0.4, sampling=True))) == {"progress"}


@pytest.mark.parametrize(
    ("runs", "change", "lost"),
    [
        ("attacks", {"forks": 1}, {"forks"}),
        ("attacks", {"undecided": 1}, {"progress"}),
        ("silent", {"submission_median_ms": 400}, {"rounds"}),
        ("balanced", {"submission_median_ms": None}, {"rounds", "static"}),
        ("near", {"median_ms": 201}, {"time"}),
    ],
)
def test_a_bad_run_loses_its_claim(healthy, runs, change, lost):
    bad = [msgspec.structs.replace(one, **change) for one in getattr(healthy, runs)]
    assert failing(replace(healthy, **{runs: bad})) == lost
