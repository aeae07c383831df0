import re
import shlex
import shutil
from pathlib import Path

from snowray.audit.findings.checks import TITLES

ROOT = Path(__file__).parents[2]


def test_the_guide_prints_what_it_shows(snowray, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples/operator", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    guide = (ROOT / "docs/avalanchego/operators.md").read_text(encoding="utf-8")
    statuses = []
    for command, shown in re.findall(r"```console\n\$ snowray (.*?)\n(.*?)```", guide, re.DOTALL):
        ran = snowray(*shlex.split(command))
        statuses.append(ran.status)
        for line in shown.splitlines():
            assert re.search(".*".join(re.escape(part.strip()) for part in line.split("...")), ran.out), line
    assert statuses == [1, 1, 0, 0, 0, 0]


def test_the_reference_lists_every_finding():
    reference = (ROOT / "docs/avalanchego/audit.md").read_text(encoding="utf-8")
    assert [code for code in TITLES if f"`{code}`" not in reference] == []
