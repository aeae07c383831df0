"""One unsafe config, 7/4/4/5, in every place where operators keep theirs."""

import base64
import json

SUBNET, OTHER = "2" * 49, "3" * 49
PRIMARY = "11111111111111111111111111111111LpoYY"
BLOCK = {"consensusParameters": {"k": 7, "alpha": 4, "beta": 5}}
FLAGS = {"snow-sample-size": 7, "snow-quorum-size": 4, "snow-commit-threshold": 5}
WORDS = "--snow-sample-size=7 --snow-quorum-size=4 --snow-commit-threshold=5"


def b64(content):
    return base64.b64encode((content if isinstance(content, str) else json.dumps(content)).encode()).decode()


def start_fields(k=7, alpha=4, beta=5, node="NodeID-1", version="avalanchego/1.14.2", **config):
    def subnet(k, alpha, beta):
        block = {"k": k, "alphaPreference": alpha, "alphaConfidence": alpha, "beta": beta}
        return {"validatorOnly": True, "consensusParameters": None, "snowParameters": block}

    subnets = {PRIMARY: subnet(20, 15, 20), SUBNET: subnet(k, alpha, beta)}
    return {"version": version, "nodeID": node, "config": {"subnetConfigs": subnets, **config}}


def start_line(*numbers, **fields):
    head = "[03-01|09:15:02.417] INFO node/node.go:151 initializing node"
    return f"{head} {json.dumps(start_fields(*numbers, **fields))}\n"


NOISE = '[03-01|09:15:03.000] INFO <P Chain> snowman/engine.go:9 consensus starting {"height": 1}\n'
START = start_line()
LONG = start_line(pluginDir="p" * 20_000)

SAMPLES = {
    "folded.yaml": "snow-sample-size:\n  7\nsnow-quorum-size: >-\n  4\n? snow-commit-threshold\n: 0x5\n",
    "flow.yml": "{snow-sample-size: 7, snow-quorum-size: &n 4, http-port: *n, snow-commit-threshold: 5}\n",
    "no-suffix": "---\n# snow-sample-size: 30\nsnow-sample-size: 7 # was 9\nsnow-quorum-size: 4\n"
    "snow-commit-threshold: 5\n",
    "node.toml": "'snow-sample-size' = 7\nsnow-quorum-size = 0o4 # snow-quorum-size = 6\n"
    'snow-commit-threshold = """5"""\n',
    "inventory.yml": f"""
all:
  vars:
    avalanchego_node_json:
      network-id: "{{{{ network }}}}"
      snow-sample-size: 7
      snow-quorum-size: 7
    avalanchego_subnets_configs:
      {SUBNET}:
        validatorOnly: yes
        consensusParameters: {{alpha: 4, beta: 5}}
""",
    "playbook.yml": f"""
- hosts: validators
  tasks:
    - name: Set the consensusParameters
      copy:
        dest: /etc/subnets/{SUBNET}.json
        content: |
          {json.dumps(BLOCK)}
""",
    "compose.yaml": """
x-node: &node
  image: avaplatform/avalanchego:v1.14.2
  environment: &env
    AVAGO_SNOW_SAMPLE_SIZE: 7
    AVAGO_SNOW_QUORUM_SIZE: 6
services:
  one:
    <<: *node
    environment: {<<: *env, AVAGO_SNOW_QUORUM_SIZE: "4"}
    command: |
      /avalanchego/build/avalanchego
      --snow-commit-threshold 5
  two:
    <<: *node
    environment: [AVAGO_SNOW_SAMPLE_SIZE=7, AVAGO_SNOW_QUORUM_SIZE=4]
    command: [--snow-commit-threshold, 5]
  api-gateway: {image: nginx}
volumes:
  snow-data:
""",
    "manifests.yaml": """
kind: ConfigMap
metadata: {name: node}
data:
  node.json: |
    {
      "snow-sample-size": 7, "snow-quorum-size": 7
    }
---
kind: StatefulSet
spec:
  template:
    spec:
      initContainers: [{name: init, image: avaplatform/avalanchego}]
      containers:
        - name: node
          image: avaplatform/avalanchego
          command: [sh, -c]
          args:
            - exec avalanchego --config-file=/etc/node.json
              --snow-commit-threshold=5
          env:
            - value: "4"
              name: AVAGO_SNOW_QUORUM_SIZE
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
---
""",
    "secret.yaml": f"kind: Secret\ndata:\n  {SUBNET}.json: {b64(BLOCK)}\n",
    "values.yaml": "node:\n  extraArgs:\n    --snow-sample-size: 7\n  config: {snow-quorum-size: 4}\n"
    "  extraEnv:\n  - {name: AVAGO_SNOW_COMMIT_THRESHOLD, value: 5}\n",
    "inspect.json": json.dumps([{"Args": WORDS.split(), "Config": {"Env": ["PATH=/bin"]}}], indent=1),
    "nested.json": json.dumps({"flags": FLAGS, "binary": "/opt/node"}, indent=1),
    "in-string.json": json.dumps({"subnetConfigFiles": {SUBNET: json.dumps(BLOCK)}}),
    "node.service": """[Unit]
Description=Our node's service

[Service]
Environment="AVAGO_SNOW_SAMPLE_SIZE=7" HOME=/srv
; Environment=AVAGO_SNOW_SAMPLE_SIZE=30
ExecStart=
ExecStart=/usr/bin/avalanchego \\
# --snow-quorum-size=6 \\
  --snow-quorum-size 4 \\
  "--snow-commit-threshold=5"
""",
    "node.env": "; it's old\nexport AVAGO_SNOW_SAMPLE_SIZE='7'\nAVAGO_SNOW_QUORUM_SIZE=4 # not 6\n"
    'OPTS="--http-port=1 --snow-commit-threshold=5"\n',
    "Dockerfile": """FROM avaplatform/avalanchego
ENV AVAGO_HTTP_PORT=1 \\
    # small network
    AVAGO_SNOW_SAMPLE_SIZE=7
ENTRYPOINT ["/avalanchego", "--snow-quorum-size", "4"]
CMD ["--snow-commit-threshold=5"]
""",
    "run.sh": """#!/bin/bash
# Don't use --snow-sample-size=30 here.
avalanchego --version
echo "$#" ${#HOME}; AVAGO_SNOW_SAMPLE_SIZE=7
export AVAGO_SNOW_SAMPLE_SIZE
ARGS=(
  --snow-quorum-size 4  # of 7
)
exec ./build/avalanchego "${ARGS[@]}" --log-dir=/a#b \\
  --snow-commit-threshold=5 > out.log 2>&1 &
""",
    "function.sh": f"start() {{ (avalanchego --public-ip=$(cat ip) {WORDS}); }}\nstart\n",
    "options.service": f'[Service]\nEnvironment="OPTS={WORDS}"\nExecStart=avalanchego $OPTS\n',
    "docker.sh": "docker run -e AVAGO_SNOW_SAMPLE_SIZE=7 --env=AVAGO_SNOW_QUORUM_SIZE=4 \\\n"
    "  avaplatform/avalanchego ./avalanchego --snow-commit-threshold=5\n",
    "install.sh": f"""set -e
cat <<-'EOF' | sudo tee "$HOME/subnets/{SUBNET}.json"
\t{{"consensusParameters": {{"alpha": 4,
\t  "beta": 5}}}}
\tEOF
cat >node.json <<EOF
{{"http-port": $PORT, "snow-sample-size": 7, "snow-quorum-size": 7}}
EOF
""",
    "unit.sh": f"#!/bin/sh\ntee node.service <<EOF\n[Service]\nExecStart=avalanchego {WORDS}\nEOF\n",
    "echo.sh": f"echo '{json.dumps(BLOCK)}' > subnet.json\n",
    "decoded.sh": f"echo {b64(BLOCK)} | base64 -d > subnet.json\n",
    "cloud-init.yaml": f"write_files:\n- path: /etc/node.json\n  encoding: b64\n  content: {b64(FLAGS)}\n",
    "layers.env": f"AVAGO_CONFIG_FILE_CONTENT={b64({'subnet-config-content': b64({SUBNET: BLOCK})})}\n",
    "typed.sh": "avalanchego --config-file-content-type=yaml --config-file-content="
    + b64("".join(f"{flag}: {value}\n" for flag, value in FLAGS.items())),
    "plain.log": NOISE + start_line(20, 15, 20) + NOISE + START + NOISE,
    "coloured.txt": "node-1  | " + START.replace("INFO", "\x1b[0;37mINFO\x1b[0;0m"),
    "json.log": json.dumps({"level": "info", "msg": "initializing node", **start_fields()}) + "\n",
    "abc-json.log": "".join(
        json.dumps({"log": part, "stream": "stdout"}) + "\n" for part in (LONG[:16384], LONG[16384:])
    ),
    "pod.log": f"2026-03-01T09:15:02Z stdout P {START[:90]}\n2026-03-01T09:15:02Z stdout F {START[90:]}",
    "journal.json": json.dumps({"__CURSOR": "s=1", "MESSAGE": START.strip()}) + "\n",
    "pretty.json": json.dumps({"msg": "initializing node", **start_fields()}, indent=2),
    "get-config.json": json.dumps({"jsonrpc": "2.0", "result": start_fields()["config"]}),
}
