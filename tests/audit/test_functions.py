"""`audit_chain` and `tune_chain`, as a notebook uses them."""

import json

import msgspec
import pytest
from matplotlib.figure import Figure

from snowray import InputError, audit_chain, tune_chain
from snowray.inputs.validators import read_validators


def as_json(result):
    return json.loads(msgspec.json.encode(result))


def test_each_result_is_what_its_command_prints(snowray, weights, config):
    subnet, validators = config("20/15/15/25"), weights([3000] + [1000] * 9)
    flags = (subnet, "--validators", validators, "--survive", "2", "--round-trip", "80", "--json")
    keywords = {"validators": validators, "survive": 2, "round_trip": 80}
    audited = audit_chain(subnet, down="n9", what_if="n1=1000", **keywords)
    assert as_json(audited) == snowray("audit", *flags, "--down", "n9", "--what-if", "n1=1000").json
    assert (audited.passed, audited.outages.survive.state) == (False, "halted")
    for liars in (0.05, 0.2):
        tuned = tune_chain([str(subnet)], max_faulty=liars, **keywords)
        assert as_json(tuned) == snowray("tune", *flags, "--max-faulty", liars).json
        assert tuned.found is (liars == 0.05)


def test_validators_come_in_any_form(weights):
    path = weights([10**6] * 8)
    forms = (8, "8", read_validators(8), path, str(path), read_validators(path), [10**6] * 8)
    polls = {audit_chain(validators=form, survive="12.5%").outages.survive.expected_polls for form in forms}
    assert [round(count) for count in polls] == [28]


def test_columns_are_chosen_as_on_the_command_line(snowray, write):
    path = write("set.csv", "who,mine,theirs\na,100,1\nb,300,1\n")
    assert audit_chain(validators=path, stake_column="mine", id_column="who", down="a").online_weight == 300
    flags = ("--validators", path, "--stake-column", "mine", "--id-column", "who", "--survive", "a", "--json")
    assert snowray("tune", *flags).json["online_stake"] == 0.75
    assert snowray("audit", *flags).json["total_weight"] == 400


def test_a_figure_is_drawn_on_request(config):
    results = (
        audit_chain(validators=8),
        tune_chain(validators=8, survive=1),
        tune_chain(validators=8, survive=3),
    )
    for result in results:
        figure = result.figure()
        assert isinstance(figure, Figure)
        assert [plot.get_xlabel() for plot in figure.axes] == ["Online stake (%)", "Lying stake (%)"]
    with pytest.raises(InputError, match="nothing to plot"):
        audit_chain(config("20/1/1/20"), validators=8).figure()


def test_tune_writes_only_when_asked_and_needs_an_outage(tmp_path):
    result = tune_chain(validators=read_validators(8), survive=[1, "20%"], out=str(tmp_path / "new.json"))
    assert json.loads((tmp_path / "new.json").read_text()) == result.config
    with pytest.raises(InputError, match="needs an outage"):
        tune_chain(validators=8, survive=[])
