import re
import sys
from html.parser import HTMLParser

import pytest

from snowray.render.content import Code, FindingBlock, Report, Section, Severity, Verdict
from snowray.render.page import write_page
from snowray.render.terminal import print_report

HOSTILE = "<b>x</b> --flag<i> [red]y[/] \x1b[2J"


def report_of(text, verdict=None):
    findings = [
        FindingBlock(level, f"title {text}", f"seen {text}", f"do {text}", text) for level in Severity
    ]
    return Report("Title", f"answer {text}", [Section("Findings", [*findings[:3], Code(text)])], verdict)


class Page(HTMLParser):
    """`texts` pairs each piece of the body's text with the tags and classes around it."""

    def __init__(self, path):
        super().__init__()
        self.open, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8").partition("<body>")[2])

    def handle_starttag(self, tag, attrs):
        self.open.append({tag, *dict(attrs).get("class", "").split()})

    def handle_endtag(self, tag):
        del self.open[-1:]

    def handle_data(self, data):
        if data.strip():
            self.texts.append((data, set().union(*self.open)))

    def within(self, *marks):
        return [text for text, around in self.texts if around >= set(marks)]


@pytest.fixture
def page(tmp_path):
    def written(report):
        write_page(report, tmp_path / "page.html", "snowray")
        return Page(tmp_path / "page.html")

    return written


def test_a_page_opens_with_its_verdict(page):
    shown = page(report_of("a", Verdict(Severity.SERIOUS, "Fails")))
    assert [text for text, _ in shown.texts[:3]] == ["Title", "Fails", "answer a"]
    assert shown.within("verdict", "serious") == ["Fails", "answer a"]
    assert page(report_of("a")).within("verdict", "note") == ["Result", "answer a"]


def test_a_finding_has_its_severity_evidence_and_action_apart(page):
    shown = page(report_of("a"))
    for level in ("serious", "warning", "note"):
        assert shown.within("finding", level, "severity") == [level]
        assert shown.within("finding", level, "dd") == ["seen a", "do a"]


def test_text_stays_text_in_every_block(page, capsys):
    report = report_of(HOSTILE, Verdict(Severity.GOOD, HOSTILE))
    shown = page(report)
    print_report(report)
    assert not shown.within("b") + shown.within("i")
    for text in ("".join(shown.within()), capsys.readouterr().out):
        assert text.count(HOSTILE.replace("\x1b", "\\x1b")) == 15


def test_only_a_serious_finding_is_red_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for name in ("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "50")
    long = FindingBlock(Severity.NOTE, "title", "word " * 30, "act")
    print_report(Report("Title", "answer", [*report_of("a").sections, Section("", [long])]))
    lines = capsys.readouterr().out.splitlines()
    (red,) = [line for line in lines if re.search(r"\x1b\[[\d;]*[34]1m", line)]
    assert "!! SERIOUS" in red
    plain = [re.sub(r"\x1b\[[\d;]*m", "", line) for line in lines]
    assert max(map(len, plain)) <= 50
    assert {line.index("word") for line in plain if "word" in line} == {15}


@pytest.mark.parametrize(
    "command", ["audit", "audit --down 1,2,3", "tune --no-steered", "tune --risk 1e-300"]
)
def test_no_report_has_a_raw_backtick(snowray, write, tmp_path, command):
    config = write("a.json", {"consensusParameters": {"beta": 5, "betaRogue": 9}})
    flags = ("--validators", "8", "--survive", "2", "--round-trip", "50", "--report", tmp_path / "page.html")
    ran = snowray(*command.split()[:1], config, *command.split()[1:], *flags)
    assert "`" not in ran.out + (tmp_path / "page.html").read_text(encoding="utf-8")
    assert not Page(tmp_path / "page.html").within("verdict", "note")
