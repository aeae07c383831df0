import json
from contextlib import suppress

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from snowray.errors import InputError
from tests.audit.config.samples import BLOCK, OTHER, SAMPLES, SUBNET, WORDS, b64
from tests.audit.config.test_configs import four, read


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"], ids=["lf", "crlf", "cr"])
@pytest.mark.parametrize("name", SAMPLES)
def test_the_settings_are_found_wherever_they_are_kept(tmp_path, name, ending):
    path = tmp_path / name
    path.write_bytes(SAMPLES[name].replace("\n", ending).encode())
    config = read(path)
    assert (four(config), config.problems, config.all_defaults) == ("7/4/4/5", [], False)


# The line that must be named has this mark, which the test takes out.
HERE = "☞"
UNKNOWN = [
    ("a.yaml", "http-port: 1\n☞snow-sample-size: {{ k }}\n", "not written out"),
    ("a.yaml", "# snow-sample-size\n☞snow-sample-size: '{{ k }}'\n", "not written out"),
    ("a.yaml", "x:\n  ☞snow-sample-size: !Ref Size\n", "not written out"),
    ("a.yaml", "x:\n  environment:\n    ☞AVAGO_SNOW_SAMPLE_SIZE:\n", "not written out"),
    ("a.yaml", "env:\n☞- name: AVAGO_SNOW_SAMPLE_SIZE\n  valueFrom: {secretKeyRef: {}}\n", "not written out"),
    ("a.yaml", "x:\n  consensusParameters:\n    k: 7\n    ☞beta: '{{ b }}'\n", "not written out"),
    ("a.yaml", "x:\n  ☞consensusParameters: '{{ all }}'\n", "not written out"),
    ("a.yaml", "☞{{- if .Values.fast }}\nsnow-sample-size: 7\n{{- end }}\n", "template"),
    ("a.yaml", "http-port: 1\n☞avalanchego_snow_sample_size: 7\n", "cannot tell"),
    ("a.yaml", "node:\n  ☞snowSampleSize: 7\n", "cannot tell"),
    ("a.yaml", "http-port: 1\nsnow:\n  ☞sampleSize: 7\n", "cannot tell"),
    ("a.yaml", "http-port: 1\nparams:\n  ☞k: 7\n  beta: 5\n", "not in a consensusParameters"),
    ("a.yaml", f"{SUBNET}:\n  consensusParamters:\n    ☞beta: 5\n", "not in a consensusParameters"),
    ("a.yaml", "snow-sample-size: 7\n☞snow-sample-size: 9\n", "line 1"),
    ("a.yaml", "a: {snow-sample-size: 21}\n☞b: {snow-sample-size: 22}\n", "several nodes"),
    ("a.yaml", "☞a: {snow-sample-size: 21}\nb: {snow-quorum-size: 16}\n", "several nodes"),
    ("a.yaml", "hosts:\n  ☞a: {snow-commit-threshold: 30}\n  b:\n", "node on line 3"),
    (
        "a.yaml",
        "a: {env: [AVAGO_SNOW_COMMIT_THRESHOLD=4]}\n☞b: {args: [--snow-commit-threshold=30]}\n",
        "several nodes",
    ),
    (
        "a.yaml",
        "services:\n  ☞a: {command: --snow-commit-threshold=30}\n  b: {image: avalanchego}\n",
        "node on line 3",
    ),
    ("a.yaml", "a:\n  snowParameters: {beta: 30}\nb:\n  ☞snowParameters: {beta: 4}\n", "line 2"),
    ("a.yaml", "- when: small\n  vars:\n    ☞snow-commit-threshold: 30\n", "condition"),
    ("a.yaml", 'data:\n  c: |\n    {"http-port": 1,\n    ☞ "snow-sample-size": 7 7 ]\n', "cannot tell"),
    ("a.toml", 'network-id = "fuji"\n☞[node]\nsnow-commit-threshold = 30\n', "top level"),
    ("a.toml", "# snow_sample_size\nhttp-port = 1\n☞snow_sample_size = 7\n", "cannot tell"),
    ("a.json", '{"http-port": 1,\n☞"AVAGO_SNOW_SAMPLE_SIZE": 7}', "top level"),
    ("a.json", '{"snow-sample-size": 7,\n☞"snow-sample-size": 9}', "line 1"),
    ("a.json", '{"consensusParameters":\n☞{"k": "${K}"}}', "not written out"),
    ("a.sh", 'K=7\navalanchego \\\n ☞ --snow-sample-size="$K"\n', "not written out"),
    ("a.sh", "avalanchego \\\n ☞--subnet-config-content=$(base64 < a.json)\n", "not written out"),
    ("a.sh", "avalanchego --http-port=1\n☞  --snow-commit-threshold=30\n", "backslash"),
    ("a.sh", "avalanchego \\\n# --log-level=info \\\n☞  --snow-commit-threshold=30\n", "backslash"),
    ("a.sh", "☞AVAGO_SNOW_COMMIT_THRESHOLD=30\navalanchego\n", "neither exported"),
    ("a.sh", '☞SLOW="--snow-commit-threshold=30"\navalanchego\n', "nor used"),
    ("a.sh", "avalanchego &\n☞export AVAGO_SNOW_COMMIT_THRESHOLD=30\n", "after the node starts"),
    ("a.sh", "if [ $1 ]; then\n☞export AVAGO_SNOW_COMMIT_THRESHOLD=30\nfi\n", "condition"),
    ("a.sh", 'true\n☞[ $1 ] && A="--snow-commit-threshold=30"\n', "condition"),
    ("a.sh", "☞avalanchego --snow-commit-threshold=30 &\navalanchego\n", "several nodes"),
    ("a.sh", "export AVAGO_SNOW_COMMIT_THRESHOLD=30\n☞unset AVAGO_SNOW_COMMIT_THRESHOLD\n", "cannot tell"),
    ("a.sh", "true\n☞sed -i 's/ --snow-commit-threshold=30 //' node.service\n", "cannot tell"),
    ("a.sh", "true\n☞jq '.consensusParameters.k = 7' a.json > b.json\n", "cannot tell"),
    ("a.sh", "true\n☞echo try --snow-commit-threshold=30\n", "cannot tell"),
    ("a.sh", "true\n☞avalanchego -snow-sample-size=7\n", "cannot tell"),
    ("a.sh", "true\n☞avalanchego --sybil-protection-enabled false\n", "stays true"),
    ("a.sh", 'cat > a.json <<E\n{"consensusParameters": {\n☞"k": $K}}\nE\n', "not written out"),
    ("a.sh", 'cat > a.json <<E\n☞{"consensusParameters": {\n"k": ${K}}}\nE\n', "cannot tell"),
    ("a.sh", "true\n☞echo 'unclosed --snow-sample-size=7\n", "quote"),
    ("a.sh", f"avalanchego\n☞A=data:{b64(BLOCK)}\n", "cannot tell"),
    ("a.sh", "☞docker run avalanchego --snow-commit-threshold=30\ndocker run avalanchego\n", "several nodes"),
    ("a.yaml", "snow-sample-size: 21\n☞consensusParameters: {beta: 30}\n", "cannot tell"),
    ("a.sh", "case $1 in\n☞slow) export AVAGO_SNOW_COMMIT_THRESHOLD=30;;\nesac\n", "condition"),
    ("a.sh", "if [ $1 ]; then\n☞add --snow-commit-threshold=30\nfi\n", "condition"),
    ("a.sh", ": <<OLD\n☞avalanchego --snow-commit-threshold=30\nOLD\n", "cannot tell"),
    ("a.sh", "cat <<E\n☞Usage: run --snow-commit-threshold=30\nE\n", "cannot tell"),
    ("a.sh", "true\n☞avalanchego --snow-${KEY}=7\n", "cannot tell"),
    ("a.service", "[Service]\n☞Environment=UNUSED=--snow-commit-threshold=30\n", "cannot tell"),
    ("Dockerfile", "FROM avalanchego\n☞RUN export AVAGO_SNOW_COMMIT_THRESHOLD=30\n", "cannot tell"),
    ("a.env.j2", "A=1\n☞{% if slow %}\nAVAGO_SNOW_COMMIT_THRESHOLD=30\n{% endif %}\n", "template"),
    ("a.env", "AVAGO_HTTP_PORT=1\n☞SNOW_SAMPLE_SIZE=7\n", "cannot tell"),
    ("a.env", "AVAGO_HTTP_PORT=1\n☞avago_snow_sample_size=7\n", "cannot tell"),
    ("a.service", "[Service]\nExecStart=avalanchego \\\n☞ --snow-sample-size=%i\n", "not written out"),
    ("a.service", "[Service]\nExecStart=avalanchego\n☞ --snow-sample-size=7\n", "cannot tell"),
    ("Dockerfile", "FROM avalanchego\n☞ARG AVAGO_SNOW_SAMPLE_SIZE=7\n", "cannot tell"),
    ("a.json", '{"http-port": 1,\n☞"consensus-quorum-size": 4}', "Lux"),
    ("a.json", '{"http-port": 1,\n☞"net-config-content": "e30="}', "Lux"),
    ("a.env", "A=1\n☞LUXD_CONSENSUS_SAMPLE_SIZE=7\n", "Lux"),
    ("a.env", "A=1\n☞AVAGO_CONSENSUS_SAMPLE_SIZE=7\n", "Lux"),
    ("a.sh", "true\n☞./luxd --http-port=1\n", "Lux"),
    ("a.sh", "true\n☞node --consensus-commit-threshold 5\n", "Lux"),
    ("a.env", "A=1\n☞METALGO_SNOW_SAMPLE_SIZE=7\n", "Metal"),
]


@pytest.mark.parametrize(("name", "content", "said"), UNKNOWN, ids=range(len(UNKNOWN)))
def test_a_setting_without_a_known_value_is_refused_at_its_line(write, name, content, said):
    line = content.count("\n", 0, content.index(HERE)) + 1
    with pytest.raises(InputError, match=rf"{name}, line {line}: .*{said}"):
        read(write(name, content.replace(HERE, "")))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", "http-port: 1 # snow-sample-size: 7\ndescription: use --snow-sample-size=7\n"),
        ("a.toml", "http-port = 1\n# snow-sample-size = 7\n"),
        ("a.sh", "avalanchego # --snow-sample-size=7\n"),
        ("a.json", '{"http-port": 1, "snow-sample-size": null, "_comment": "snow-sample-size was 7"}'),
        ("a.json", json.dumps({"db-config-file-content": b64("{}"), "consensus-shutdown-timeout": "5s"})),
        ("a.yaml", "services:\n  node: {image: avaplatform/avalanchego}\n"),
        ("a.json", "{}"),
    ],
)
def test_a_file_that_sets_nothing_is_all_defaults(write, name, content):
    config = read(write(name, content))
    assert (four(config), config.problems, config.all_defaults) == ("20/15/15/20", [], True)


def test_metal_has_the_same_flags(write):
    assert four(read(write("a.sh", f"metalgo {WORDS}\n"))) == "7/4/4/5"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("genesis.json", {"config": {"chainId": 1}, "alloc": {}}),
        ("package.json", {"name": "app", "lint-staged": {}}),
        ("config.json", {"eth-apis": ["eth"], "log-level": "info"}),
        ("a.json", [1, 2]),
        ("a.yaml", "services:\n  api-gateway: {image: nginx}\n"),
        ("a.csv", "node,weight\na,1\n"),
        ("a.yaml", ""),
    ],
)
def test_a_file_that_is_no_config_is_refused(write, name, content):
    with pytest.raises(InputError, match="not a subnet or node config"):
        read(write(name, content))


def test_subnet_chooses_among_nested_configs(write):
    path = write("a.yaml", f"subnets:\n  {SUBNET}: {json.dumps(BLOCK)}\n  {OTHER}: {{validatorOnly: true}}\n")
    assert [four(read(path, subnet=one)) for one in (SUBNET, OTHER)] == ["7/4/4/5", "20/15/15/20"]
    with pytest.raises(InputError, match="--subnet"):
        read(path)


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.service", "[Service]\nEnvironmentFile=-/etc/node\nExecStart=avalanchego\n", "/etc/node"),
        ("a.yaml", "node: {image: avalanchego, env_file: [node.env]}\n", "node.env"),
        ("a.sh", 'avalanchego --http-port $PORT "$@"\n', '"$@"'),
    ],
)
def test_settings_that_come_from_elsewhere_are_noted(write, name, content, said):
    (problem,) = read(write(name, content)).problems
    assert said in problem.message
    assert read(write(name, content), write("b.env", "AVAGO_HTTP_PORT=1\n")).problems == []


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 40))


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.yaml", BOMB, "expands"),
        ("a.yaml", "a: &a [*a]\n", "nested too deeply"),
        ("a.yaml", "[" * 100 + "]" * 100, "nested too deeply"),
        ("a.yaml", "[" * 200_000, "nest"),
        ("a.toml", "a = " + "[" * 200_000, "nested too deeply"),
        ("a.json", "[" * 100 + "]" * 100, "nested too deeply"),
        ("a.sh", "A=" * 5000 + "--snow-sample-size=7", "cannot tell"),
        ("a.sh", "avalanchego " + "x" * 200_000, "characters long"),
        ("a.env", "AVAGO_SNOW_SAMPLE_SIZE=7\n" * 2001, "2,000"),
        ("a.yaml", "snow-sample-size: !!python/object/apply:os.getpid []\n", "not written out"),
    ],
    ids=range(10),
)
def test_limits(write, name, content, said):
    with pytest.raises(InputError, match=said):
        read(write(name, content))


@given(st.sampled_from([name for name in SAMPLES if name.endswith((".sh", ".env"))]), st.data())
def test_a_mention_anywhere_outside_a_comment_is_never_lost(tmp_path_factory, name, data):
    text = SAMPLES[name]
    at = data.draw(st.sampled_from([at for at, letter in enumerate(text) if letter in " \n"]))
    before = text[:at].rpartition("\n")[2]
    assume(" #" not in before and not before.startswith(("#", ";")))
    path = tmp_path_factory.getbasetemp() / name
    path.write_text(f"{text[:at]} snowSampleSize{text[at:]}", encoding="utf-8")
    with suppress(InputError):
        assert any("snowSampleSize" in problem.message for problem in read(path).problems)


@given(st.sampled_from(sorted(SAMPLES)), st.data())
def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path_factory, name, data):
    text = SAMPLES[name]
    at = data.draw(st.integers(0, len(text)))
    junk = data.draw(st.text("\"'{}[]:,#\\\n$<&*!-= ", max_size=3))
    path = tmp_path_factory.getbasetemp() / name
    path.write_text(text[:at] + junk + text[at + data.draw(st.integers(0, 3)) :], encoding="utf-8")
    try:
        assert read(path).numbers.keys() >= {"k", "beta"}
    except InputError as error:
        assert name in str(error)
