"""`--record-polls`: a validator's polls, as JSON Lines for `snowray replay`.

One replay has one k, but the validator's samples vary in size, and its censuses count stake. So each line is
scaled to k draws, with agreement rounded down. A sample of fewer than k draws is added to the next, so that
no line claims more evidence than there was.
"""

import logging
from collections.abc import Sequence
from typing import BinaryIO

import msgspec

from snowray.protocol.host import PollRecord

_log = logging.getLogger("snowray.node")


class PollLog:
    def __init__(self, file: BinaryIO, k: int) -> None:
        self._file: BinaryIO | None = file
        self._k = k
        self._carried = (0, 0, 0)
        self._height = 0

    def record(self, polls: Sequence[PollRecord]) -> None:
        lines, k = [], self._k
        for poll in polls:
            size, agree, oppose = poll.size, poll.agree, poll.oppose
            if not poll.census:
                size, agree, oppose = map(sum, zip(self._carried, (size, agree, oppose), strict=True))
                self._carried = (size, agree, oppose) if size < k else (0, 0, 0)
                if size < k:
                    continue
            # Each height is one decision to replay, which takes no decision up again once it has left it.
            self._height = max(self._height, poll.height)
            counts = {"k": k, "agree": k * agree // size, "oppose": k * oppose // size}
            lines.append(counts | {"decision": self._height})
        try:
            if self._file is not None:
                self._file.write(msgspec.json.Encoder().encode_lines(lines))
        except OSError as error:
            _log.warning("stopped recording polls: %s", error)
            self._file = None
