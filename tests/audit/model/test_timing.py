import pytest

from snowray import audit_chain, tune_chain


def test_polls_in_flight_share_their_round_trips(write):
    def median(repolls):
        subnet = write("subnet.json", {"consensusParameters": {"concurrentRepolls": repolls}})
        return audit_chain(subnet, validators=100, round_trip=50).time_to_finality.now.median_ms

    assert [median(repolls) for repolls in (1, 3, 4, 20)] == [1025, 375, 275, 75]


def test_no_round_trip_gives_no_seconds(snowray):
    result = audit_chain(validators=100)
    assert (result.time_to_finality, result.ray_async.now.median_ms) == (None, None)
    assert "Time to finality" not in snowray("audit", "--validators", "100").out


@pytest.mark.parametrize("command", ["audit", "tune"])
def test_seconds_are_labelled_and_given_now_and_in_the_outage(snowray, command):
    flags = (command, "--validators", "100", "--survive", "20%", "--round-trip", "100")
    found = snowray(*flags, "--json").json
    time = found["time_to_finality"]
    assert time["kind"] == "model"
    assert time["now"]["median_ms"] <= time["outage"]["median_ms"] < time["outage"]["p99_ms"]
    assert found["ray_async"]["now"]["median_ms"] == found["ray_async"]["outage"]["median_ms"] == 350
    assert found["ray_async"]["now"]["draws"] < found["ray_async"]["outage"]["draws"]
    assert "Time to finality (a model)" in snowray(*flags).out


def test_a_halted_chain_has_no_time(snowray):
    flags = ("audit", "--validators", "10", "--survive", "3", "--round-trip", "100")
    assert snowray(*flags, "--json").json["time_to_finality"]["outage"] == {"median_ms": None, "p99_ms": None}


@pytest.mark.parametrize(
    ("liars", "offline", "moves"), [(0.2, 24, True), (0.2, 25, False), (0.3, 19, True), (0.3, 20, False)]
)
def test_ray_async_waits_from_its_limit_on(liars, offline, moves):
    for run in (audit_chain, tune_chain):
        pace = run(validators=100, survive=offline, max_faulty=liars, round_trip=100).ray_async.outage
        assert (pace.moves, pace.median_ms) == (moves, 350 if moves else None)


def test_ray_async_has_no_certificate_from_half_lying(snowray):
    assert audit_chain(validators=100, max_faulty=0.5).ray_async is None
    assert "no certificate with 50%" in snowray("audit", "--validators", "100", "--max-faulty", "0.5").out


def played(snowray, rule, offline, *flags):
    network = ("--validators", "40", "--round-trip", "100", "--faulty", offline, "--trials", "6")
    (result,) = snowray("wan", "--rule", rule, *network, *flags, "--json").json["results"]
    return result["median_ms"]


@pytest.mark.parametrize(
    ("numbers", "repolls", "offline"),
    [
        ((20, 15, 15, 20), 4, 0.0),
        ((20, 15, 15, 20), 4, 0.15),
        ((20, 15, 15, 20), 2, 0.1),
        ((50, 28, 33, 15), 4, 0.3),
    ],
)
def test_snowflakes_time_is_what_wan_plays(snowray, write, numbers, repolls, offline):
    keys = ("k", "alphaPreference", "alphaConfidence", "beta", "concurrentRepolls")
    flags = ("--k", "--alpha-preference", "--alpha-confidence", "--beta", "--concurrent-polls")
    values = (*numbers, repolls)
    subnet = write("subnet.json", {"consensusParameters": dict(zip(keys, values, strict=True))})
    model = audit_chain(subnet, validators=40, survive=offline, round_trip=100).time_to_finality.outage
    rule = [part for pair in zip(flags, values, strict=True) for part in pair]
    assert played(snowray, "snowflake", offline, *rule) == pytest.approx(model.median_ms, rel=0.25)


@pytest.mark.parametrize("offline", [0.0, 0.2])
@pytest.mark.parametrize("polls", [(), ("--sampling",)])
def test_ray_async_in_wan_is_a_little_faster_than_its_model(snowray, offline, polls):
    model = audit_chain(validators=40, survive=offline, round_trip=100).ray_async.outage.median_ms
    assert 0.8 * model <= played(snowray, "ray-async", offline, *polls) <= model
