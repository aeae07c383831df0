import json

import pytest

from snowray.audit.config.edits import with_parameters, write_edit
from snowray.errors import InputError
from tests.audit.config.samples import BLOCK, PRIMARY, SAMPLES, START, SUBNET, b64
from tests.audit.config.test_configs import four, read

NEW = {"k": 31, "alphaPreference": 18, "alphaConfidence": 22, "beta": 12}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_that_holds_more_than_a_config_gets_a_new_one_and_is_never_replaced(write, name):
    path = write(name, SAMPLES[name])
    edit = with_parameters(read(path), NEW)
    assert (four(edit.config), edit.config.problems) == ("31/18/22/12", [])
    assert four(read(write("new.txt", edit.text))) == "31/18/22/12"
    with pytest.raises(InputError, match="would not keep"):
        write_edit(edit, path, [path], force=True)


@pytest.mark.parametrize("name", ["inventory.yml", "plain.log"])
def test_a_private_subnet_stays_private(write, name):
    assert json.loads(with_parameters(read(write(name, SAMPLES[name])), NEW).text)["validatorOnly"] is True


@pytest.mark.parametrize("version", ["1.9.16", "1.10.12", "1.10.18", "1.11.4", "1.11.5"])
def test_a_node_config_gets_the_beta_flags_of_its_release(write, version):
    old = {"http-port": 1, "snow-virtuous-commit-threshold": 9, "snow-rogue-commit-threshold": 9}
    edit = with_parameters(read(write("a.json", old), version=version), NEW)
    new = read(write("new.json", edit.text), version=version)
    assert (new.numbers["beta"], new.numbers.get("betaRogue", 12), new.problems) == (12, 12, [])


def test_the_content_that_wins_is_the_one_that_is_rewritten(write):
    file = write("a.json", {"subnet-config-content": b64({SUBNET: {}})})
    variable = write("a.env", f"AVAGO_SUBNET_CONFIG_CONTENT={b64({SUBNET: BLOCK})}\n")
    edit = with_parameters(read(file, variable), NEW)
    assert (edit.replaces, edit.is_node_config) == (None, False)
    assert four(read(file, write("a.env", f"AVAGO_SUBNET_CONFIG_CONTENT={edit.text}"))) == "31/18/22/12"


def test_a_rewritten_file_loses_its_byte_order_mark(write):
    edit = with_parameters(read(write("a.json", "\ufeff" + json.dumps(BLOCK))), NEW)
    assert edit.config.valid
    assert edit.text.startswith("{")


def test_the_primary_network_of_a_log_is_declined(write):
    with pytest.raises(InputError, match="Primary Network reads no subnet config"):
        with_parameters(read(write("main.log", START), subnet=PRIMARY), NEW)
