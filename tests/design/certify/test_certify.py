import shlex

import pytest

import snowray as library
from snowray.finality.certificate import Certifier


@pytest.fixture
def certify(snowray):
    return lambda line: snowray("certify", *shlex.split(line))


@pytest.mark.parametrize("model", ["timely", "any-delay", "async"])
def test_the_headline_names_its_model(certify, model):
    headline = certify(f"--model {model}").out.splitlines()[-1]
    assert f"In the {model} model" in headline
    assert "2^-128" in headline


@pytest.mark.parametrize("model", ["timely", "async"])
def test_it_says_which_flags_it_ignores(certify, model):
    plain = certify(f"--model {model} --json").json
    line = f"--model {model} --beta 3 --alpha-confidence 15"
    given = certify(f"{line} --json").json
    assert "ignores --alpha-confidence and --beta" in given["notes"][0]
    assert given | {"notes": []} == plain
    assert "ignores" in certify(line).out


@pytest.mark.parametrize(("model", "share"), [("timely", 0.05), ("timely", 0.15), ("any-delay", 0.1)])
def test_no_smaller_k_survives(certify, model, share):
    ran = certify(f"--validators 100 --bits 20 --model {model} --survive {share} --json")
    certifier = Certifier(100, bits=20, model=model)
    certificates = map(certifier.at, range(1, ran.json["k"] + 1))
    quick = [found.k for found in certificates if found and (found.forecast(share) or 101) <= 100]
    assert (ran.status, quick) == (0, [ran.json["survive"]["least_k"]])


def test_the_simulator_finalizes_through_the_outage_as_forecast(certify):
    found = certify("--survive 15% --json").json
    (result,) = library.simulate(k=found["k"], faulty=0.15, trials=5).results
    assert (result.undecided, result.uncovered) == (0, None)
    assert result.median_rounds == pytest.approx(found["survive"]["rounds"], rel=0.3)


@pytest.mark.parametrize(
    ("flags", "offline"),
    [
        ("--survive 1", 0.12),
        ("--survive 2 --survive 5%", 0.17),
        ("--survive 1 --survive 0.14", 0.16),
        ("--survive b --survive v0", 0.09),
    ],
)
def test_an_outage_comes_on_top_of_what_is_offline(certify, saved, flags, offline):
    rows = ["a,100,true", "b,50,true", "gone,20,false", "last,10,true", *(f"v{i},20,true" for i in range(41))]
    stakes = saved("id,stake,active\n" + "\n".join(rows))
    assert certify(f"--validators {stakes} {flags} --json").json["survive"]["offline"] == offline


def test_a_share_of_a_few_equal_validators_is_not_rounded_up(certify):
    assert certify("--validators 4 --survive 10% --json").json["survive"]["offline"] == 0.1


@pytest.mark.parametrize(
    ("line", "why"),
    [
        # A large k is forecast to finalize here, but outside the certificate's assumptions.
        ("--survive 21%", "counts offline stake as faulty"),
        ("--survive 21%", "Try --max-faulty 0.21, or --model any-delay"),
        ("--survive 40%", "Too little stake"),
        ("--survive 30% --model any-delay", "waits from about 27.7% offline"),
        ("--survive 25% --model async", "No parameters change that"),
        ("--survive 20% --model async --max-faulty 0.3", "Lower --max-faulty to under 30%"),
    ],
)
def test_an_outage_that_no_k_survives_is_a_no_with_its_reason(certify, line, why):
    ran, found = certify(line), certify(f"{line} --json").json["survive"]
    assert (ran.status, found["survives"], found["least_k"]) == (1, False, None)
    assert why in ran.out


@pytest.mark.parametrize(("k", "status"), [(20, 1), (43, 1), (45, 0), (200, 0)])
def test_a_given_k_is_judged_beside_the_least(certify, k, status):
    ran = certify(f"--survive 10% --k {k} --json")
    assert (ran.status, ran.json["k"], ran.json["survive"]["least_k"]) == (status, k, 45)


def test_the_async_certificate(certify):
    found = certify("--model async --json").json
    assert (found["k"], found["threshold"]) == (341, pytest.approx(121.277, abs=1e-3))
    assert found["distinct_peers"] == pytest.approx(1000 * (1 - 0.999**341))
    *moving, stopped = found["forecast"]
    assert [row["draws"] for row in moving] == pytest.approx([341, 600, 1030, 1940, 4600], rel=0.015)
    assert stopped == {"dissent": 0.25, "moves": False} | dict.fromkeys(
        ("draws", "distinct_peers", "hold_draws")
    )
    assert certify("--model async --survive 10% --json").json["survive"]["least_k"] == moving[2]["draws"]


@pytest.mark.parametrize(
    ("faulty", "status", "said"),
    [(0.3, 0, "would not move"), (0.4999, 0, "must ask every validator"), (0.5, 1, "below 0.5")],
)
def test_every_share_below_half_has_an_async_certificate(certify, faulty, status, said):
    ran = certify(f"--model async --max-faulty {faulty}")
    assert (ran.status, said in ran.out) == (status, True)


def test_async_says_when_the_chain_is_stopped_now(certify, saved):
    stakes = saved("id,stake,active\na,1,true\nb,1,true\nc,1,true\nd,1,false\n")
    assert "25% is offline now" in certify(f"--model async --validators {stakes}").out


@pytest.mark.parametrize("line", ["--model async --k 400", "--model async --horizon 9", "--survive nobody"])
def test_bad_input_is_refused(certify, line):
    ran = certify(line)
    assert (ran.status, ran.out) == (2, "")
