"""The published test vectors, against the product and against the specifications' own words."""

import json
import math
from pathlib import Path

import pytest

from snowray import NoCertificateError, Ray, certify
from snowray.finality.draws import draws_needed
from tests.finality import exact

RAY, ASYNC = (
    json.loads((Path(__file__).parents[2] / "vectors" / name).read_text(encoding="utf-8"))
    for name in ("ray.json", "ray-async-test.json")
)
every_scenario = pytest.mark.parametrize("scenario", RAY["scenarios"], ids=lambda scenario: scenario["name"])


def test_the_vectors_have_a_version():
    assert RAY["version"] == ASYNC["version"] == 1


@pytest.mark.parametrize("case", RAY["certificates"])
def test_certificates_of_ray(case):
    if case["expect"] is None:
        with pytest.raises(NoCertificateError):
            certify(**case["given"])
    else:
        certificate = certify(**case["given"])
        found = {name: getattr(certificate, name) for name in case["expect"]}
        assert found == pytest.approx(case["expect"], abs=RAY["tolerance"])


@every_scenario
@pytest.mark.parametrize("order", [list, reversed])
def test_the_rule_follows_the_vectors(scenario, order):
    certificate = certify(1000, k=scenario["k"])
    assert certificate.support_limit == scenario["support_limit"]
    assert certificate.threshold == pytest.approx(scenario["threshold"], abs=RAY["tolerance"])
    rule = Ray(certificate, eta=scenario["eta"])
    for decision in scenario["decisions"]:
        rule.start(decision["start"])
        for poll in decision["polls"]:
            rule.record_poll(dict(order(poll["votes"].items())))
            assert (rule.preference, rule.finalized) == (poll["preference"], poll["finalized"])
            assert (rule.evidence, rule.estimator.estimate) == pytest.approx(
                (poll["evidence"], poll["estimate"]), abs=RAY["tolerance"]
            )


@every_scenario
def test_a_port_from_the_specification_follows_the_vectors(scenario):
    k, limit, eta, estimate = scenario["k"], scenario["support_limit"], scenario["eta"], 0
    for decision in scenario["decisions"]:
        preference, evidence, held, final = decision["start"], 0, 0, False
        for poll in decision["polls"]:
            others = dict(poll["votes"])
            x = others.pop(preference, 0)
            if not final:
                b = min(max(1 - estimate, limit + 0.1 * (1 - limit)), 1 - 0.004 * (1 - limit))
                evidence = max(
                    0, evidence + x * math.log(b / limit) + (k - x) * math.log((1 - b) / (1 - limit))
                )
                held += 1
                if sum(others.values()) >= k // 2 + 1:
                    preference = min((-draws, value) for value, draws in others.items())[1]
                    evidence = held = 0
                final = evidence >= scenario["threshold"] and held >= 3
            estimate = eta * (1 - x / k) + (1 - eta) * estimate
            assert (preference, final) == (poll["preference"], poll["finalized"])
            assert (evidence, estimate) == pytest.approx(
                (poll["evidence"], poll["estimate"]), abs=RAY["tolerance"]
            )


@pytest.mark.parametrize("case", ASYNC["certificates"])
def test_async_certificates(case):
    given, expect = case["given"], case["expect"]
    certificate = certify(
        given["validators"], max_faulty=given["max_faulty"], bits=given["bits"], model="async"
    )
    assert {name: getattr(certificate, name) for name in expect} == pytest.approx(
        expect, abs=ASYNC["tolerance"]
    )
    assert 0 <= expect["threshold"] - exact.threshold(given["validators"], given["bits"]) < ASYNC["tolerance"]
    assert expect["k"] == exact.fewest_draws(**given)


@pytest.mark.parametrize("case", ASYNC["tests"], ids=lambda case: case["name"])
def test_async_counts(case):
    assert case["runs"]
    for run in case["runs"]:
        test = run["draws"], case["share"], case["threshold"]
        assert draws_needed(*test) == run["needed"]
        assert exact.is_least_passing(run["needed"], *test)
