"""What `tune` recommends, against the lock-step simulator's splitter. Every run is seeded."""

import math

import pytest

from snowray.audit.model.chain import ChainModel, Parameters
from snowray.audit.model.roster import Roster
from snowray.audit.model.turning import log_turn_chance
from snowray.inputs.validators import read_validators

# The weights are large, since the simulator draws with replacement and a node does not.
EQUAL = [10**6] * 100
SKEWED = [10**6 // rank for rank in range(3, 43)]
WHALE = [45 * 10**4, 20 * 10**4] + [5 * 10**4] * 7
# Everyone starts on one block, and the liars wait for a heavy validator to turn.
UNANIMOUS = ("--split", "1", "--targets", "1")


@pytest.fixture
def tuned(snowray, weights):
    def parameters(stakes, flags):
        found = snowray("tune", "--validators", weights(stakes), *flags.split(), "--json").json
        most = found["most_liars"]
        return list((most or found)["parameters"].values())[:4], most and most["max_faulty"]

    return parameters


@pytest.fixture
def forks(snowray, weights):
    def count(stakes, numbers, faulty, *more, trials=50):
        flags = ("--k", "--alpha-preference", "--alpha-confidence", "--beta")
        rule = [part for pair in zip(flags, numbers, strict=True) for part in pair]
        attack = ("--adversary", "splitter", "--faulty", faulty, "--trials", trials, "--max-rounds", "300")
        given = ("--validators", weights(stakes), "--rule", "snowflake", "--threads", "1", "--json")
        return snowray("simulate", *given, *rule, *attack, *more).json["results"][0]["forks"]

    return count


@pytest.mark.parametrize(
    ("stakes", "faulty", "flags"),
    [
        (EQUAL, 0.2, "--survive 25%"),
        (EQUAL, 0.2, "--survive 10% --max-k 20"),
        (EQUAL, 0.1, "--survive 30% --max-k 50"),
        (EQUAL, 0.3, "--survive 10%"),
        (SKEWED, 0.2, "--survive 1 --stay-healthy --max-k 50"),
        (SKEWED, 0.15, "--survive 2"),
        ([10**6] * 5, 0.2, "--survive 1"),
        ([10**6] * 10, 0.1, "--survive 1 --max-k 10"),
        (WHALE, 0.2, "--survive 0 --max-k 30"),
        (WHALE, 0.2, "--survive 0 --max-k 20 --max-tie-polls inf"),
        (WHALE, 0.2, "--survive 10% --max-k 30"),
    ],
)
def test_what_tune_recommends_does_not_fork(tuned, forks, stakes, faulty, flags):
    numbers, fewer_liars = tuned(stakes, f"{flags} --max-faulty {faulty}")
    assert fewer_liars is None
    assert forks(stakes, numbers, faulty) == 0
    assert forks(stakes, numbers, faulty, *UNANIMOUS, trials=2000 if len(stakes) <= 10 else 20) == 0


def test_the_config_for_the_most_liars_does_not_fork_with_them(tuned, forks):
    numbers, most = tuned(WHALE, "--survive 0 --max-k 10")
    assert 0.1 <= most < 0.2
    assert forks(WHALE, numbers, most, *UNANIMOUS, trials=2000) == 0


def test_the_same_splitter_forks_what_no_steered_gives(tuned, forks):
    numbers, _ = tuned(EQUAL, "--survive 25% --no-steered --max-tie-polls inf")
    assert forks(EQUAL, numbers, 0.2) >= 20


def test_the_steered_indicator_alone_misses_a_heavy_validator_that_turns(forks):
    chain, roster = ChainModel(Parameters(10, 7, 10, 6), sum(WHALE)), Roster(read_validators(WHALE))
    assert chain.log_steered_finality(chain.total // 5) < math.log(1e-9)
    forked = forks(WHALE, (10, 7, 10, 6), 0.2, *UNANIMOUS, trials=500) / 500
    assert 0.1 < forked < math.exp(log_turn_chance(chain, roster, 0.2, 1e-9))


@pytest.mark.parametrize(
    ("numbers", "code"), [((5, 3, 5, 14), "preference-tips"), ((4, 3, 4, 16), "heavy-validators-turn")]
)
def test_a_small_poll_that_is_forked_within_the_steered_risk_fails_the_audit(
    snowray, config, weights, forks, numbers, code
):
    given = config("/".join(map(str, numbers)))
    ran = snowray("audit", given, "--validators", weights(EQUAL), "--steered", "--json")
    assert [one["code"] for one in ran.json["findings"] if one["level"] == "serious"] == [code]
    assert forks(EQUAL, numbers, 0.2) > 20
