"""The state's hash and the check of a proof, written from docs/validator/applications.md alone."""

from base64 import b64decode
from hashlib import sha256


def h(data):
    return sha256(data).digest()


def root(contents):
    return subtree(sorted(h(key) + h(value) for key, value in contents.items()), 0)


def subtree(leaves, depth):
    if len(leaves) <= 32:
        return h(b"\0" + b"".join(leaves))
    groups = ([leaf for leaf in leaves if leaf.hex()[depth] == digit] for digit in "0123456789abcdef")
    return h(b"\1" + b"".join(subtree(group, depth + 1) for group in groups))


def holds(read, state):
    path, bucket = h(b64decode(read["key"])), b64decode(read["bucket"])
    for depth, branch in enumerate(map(b64decode, read["branches"])):
        if h(b"\1" + branch) != state:
            return False
        state = branch[32 * int(path.hex()[depth], 16) :][:32]
    leaves = {bucket[at : at + 32]: bucket[at + 32 : at + 64] for at in range(0, len(bucket), 64)}
    value = None if read["value"] is None else h(b64decode(read["value"]))
    return h(b"\0" + bucket) == state and leaves.get(path) == value
