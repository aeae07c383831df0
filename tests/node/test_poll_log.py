import io
import json

from snowray.node.poll_log import PollLog
from snowray.protocol.host import PollRecord


def test_polls_of_any_size_become_lines_of_one_k_that_replay_reads(snowray, saved):
    file = io.BytesIO()
    log = PollLog(file, 1000)
    log.record([PollRecord(2, b"", True, 3 * 10**20, 2 * 10**20, 10**20)])
    log.record([PollRecord(3, b"", False, 600, 600, 0)])
    log.record([PollRecord(3, b"", False, 650, 400, 25), PollRecord(2, b"", False, 2000, 1999, 0)])
    assert [json.loads(line) for line in file.getvalue().splitlines()] == [
        {"k": 1000, "agree": 666, "oppose": 333, "decision": 2},
        {"k": 1000, "agree": 800, "oppose": 20, "decision": 3},
        {"k": 1000, "agree": 999, "oppose": 0, "decision": 3},
    ]
    assert snowray("replay", saved(file.getvalue(), "polls.jsonl"), "--json").json["polls"] == 3
