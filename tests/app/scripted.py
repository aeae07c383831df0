"""An application whose transactions are scripts, such as `put a 1;del b;refuse`."""

import gzip
import os
import signal

from snowray.app import Refusal


class Scripted:
    def init(self, state, chain, app_state):
        for number in range(app_state or 0):
            state[b"%d" % number] = b"opening"

    def execute(self, state, transaction, block):
        for step in transaction.split(b";"):
            match step.split():
                case [b"put", key, value]:
                    state[key] = value
                case [b"del", key]:
                    del state[key]
                case [b"get", key]:
                    return state[key]
                case [b"big", key, size]:
                    state[key] = bytes(int(size))
                case [b"say", size]:
                    return bytes(int(size))
                case [b"fill", count]:
                    for number in range(int(count)):
                        state[b"%d" % number] = b"%d" % block.height
                case [b"block"]:
                    return f"{block.height} {block.hash.hex()} {block.time} {block.proposer.hex()}".encode()
                case [b"careless", key]:
                    try:
                        state.get(key)
                    except Exception:
                        return b"caught"
                case [b"refuse"]:
                    raise Refusal("no", code=7)
                case [b"disk"]:
                    raise OSError(28, "No space left on device")
                case [b"gzip"]:
                    gzip.decompress(b"not gzip")
                case [b"die"]:
                    os.kill(os.getpid(), signal.SIGKILL)
                case [b"hang"]:
                    while True:
                        pass
                case _:
                    raise ValueError(step)
        return None

    def check(self, state, transaction):
        return False if transaction == b"false" else self.execute(state, transaction, None)

    def query(self, state, request):
        return sum(len(state.get(key.encode(), b"")) for key in request["lengths"])
