"""`--max-faulty 1/3` is exactly a third, which no decimal is."""

import csv
from fractions import Fraction

import pytest

import snowray as library

THIRD = Fraction(1, 3)


def test_a_third_of_six_validators_is_two_and_the_nearest_decimal_is_one(snowray):
    def lying(share):
        line = f"wan --validators 6 --adversary equivocator --max-faulty {share} --time-limit 300 --json"
        (result,) = snowray(*line.split()).json["results"]
        return round(6 * result["faulty_stake"]), result["uncovered"]

    assert (lying("1/3"), lying(1 / 3)) == ((2, None), (1, None))


def test_a_certificate_adds_the_exact_fraction_and_its_json_has_a_float(snowray):
    found = snowray("certify", "--max-faulty", "1/3", "--k", 400, "--json").json
    assert found["max_faulty"] == 1 / 3
    assert found["support_limit"] >= Fraction(str(found["tipping_point"])) + THIRD
    assert found["support_limit"] == library.certify(1000, 400, max_faulty=THIRD).support_limit


def test_a_fraction_that_is_a_decimal_is_that_decimal(snowray):
    said = [snowray("certify", "--k", 160, *flag).out for flag in ([], ["--max-faulty=1/5"])]
    assert said[0] == said[1] != ""


def test_a_simulated_sixth_is_within_a_sixth(snowray):
    line = "simulate --validators 60 --max-faulty 1/6 --adversary contrarian --trials 1 --json"
    (result,) = snowray(*line.split()).json["results"]
    assert (round(60 * result["faulty_stake"]), result["uncovered"]) == (10, None)


@pytest.mark.parametrize("text", ["1/0", "1/", "a third", "1/3/4", "0.5/2", "20%", "4/3", "9" * 400 + "/7"])
def test_what_is_no_share_is_refused(snowray, text):
    ran = snowray("certify", "--max-faulty", text)
    assert (ran.status, ran.out) == (2, "")
    assert "max-faulty must be a" in ran.err


def test_a_plan_takes_a_fraction_in_quotes(snowray, write):
    plan = (
        'validators = 60\nadversary = "contrarian"\nrule = "snowball"\ntrials = 1\nmax-faulty = [0.2, %s]\n'
    )
    path = write("plan.toml", plan % '"1/3"')
    results = snowray("sweep", path, "--out", path.with_name("plan-results.csv"), "--json").json["results"]
    assert [(one["max_faulty"], round(60 * one["faulty_stake"])) for one in results] == [
        (0.2, 12),
        (1 / 3, 20),
    ]
    with path.with_name("plan-results.csv").open() as table:
        assert [float(row["max_faulty"]) for row in csv.DictReader(table)] == [0.2, 1 / 3]
    assert 'in quotes, as "1/3"' in snowray("sweep", write("bare.toml", plan % "1/3")).err


def test_audit_and_tune_let_a_whole_third_of_the_weight_lie(snowray, weights, config):
    """Of 600 units a third is 200, as 0.334 is. The nearest decimal to a third gives only 199."""
    validators = ("--validators", weights([10] * 60))

    def audited(share):
        found = snowray("audit", config("20/15/15/20"), *validators, "--max-faulty", share, "--json").json
        return [finding["message"].replace("1/3", "33.4%") for finding in found["findings"]]

    assert audited("1/3") == audited("0.334") != audited(1 / 3)
    ran = snowray("tune", *validators, "--survive", 0, "--max-faulty", "1/3", "--max-k", 30)
    assert "with 1/3 of the stake lying" in ran.out
