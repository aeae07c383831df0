"""The scenarios in transcripts/. After a deliberate change, rewrite them as `transcript.py` says."""

import pytest

from tests.protocol.transcript import FOLDER, play


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.txt")), ids=lambda path: path.stem)
def test_the_machines_do_what_the_transcript_says(path):
    expected = path.read_text(encoding="utf-8")
    assert play(expected) == expected
    assert expected.splitlines()[-1].startswith("> agreed B")
