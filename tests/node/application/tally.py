"""An application whose results show every execution: the nth transaction of the chain gets n."""

import os
from pathlib import Path

from snowray.app import Refusal


class Tally:
    def __init__(self):
        Path(__file__).with_name("pid").write_text(str(os.getpid()))

    def execute(self, state, transaction, block):
        once = Path(__file__).with_name(transaction[:5].hex())
        if transaction.startswith((b"hang!", b"exit!")) and not once.exists():
            once.touch()
            while transaction.startswith(b"hang!"):
                os.read(os.pipe()[0], 1)
            os._exit(3)
        if transaction.startswith(b"fail"):
            raise Refusal("as asked", code=7)
        state[b"count"] = count = b"%d" % (int(state.get(b"count", b"0")) + 1)
        state[transaction[:100]] = transaction
        return count
