"""Synthetic avalanchego logs, written from the formats in its source."""

import json
from collections import Counter


def record(
    message, fields=None, *, chain="C", time="08-22|12:00:00.000", caller="poll/set.go:155", form="plain"
):
    if form == "json":
        head = {"level": "debug", "timestamp": f"2026-{time.replace('|', 'T')}Z", "logger": f"{chain} Chain"}
        whole = {**head, "caller": caller, "msg": message, **(fields or {})}
        return json.dumps(whole, separators=(",", ":")) + "\n"
    level = "\x1b[0;36mDEBUG\x1b[0m" if form == "colour" else "DEBUG"
    return (
        f"[{time}] {level} <{chain} Chain> {caller} {message}{' ' + json.dumps(fields) if fields else ''}\n"
    )


def _bag(kind, counts, old):
    entries = (f"ID[{name}]: Count = {n}" if old else f"{name}: {n}" for name, n in counts.items())
    return "\n    ".join([f"Bag{'' if old else f'[{kind}]'}: (Size = {sum(counts.values())})", *entries])


def poll(received, waiting=0, *, old=False, **style):
    waited = _bag("ids.NodeID", {"NodeID-slow": waiting} if waiting else {}, old)
    text = f"waiting on {waited}\nreceived {_bag('ids.ID', received, old)}"
    return record("poll finished", {"requestID": 1, "poll": text}, **style)


def block(name, parent, height, message="adding block", **style):
    fields = {"blkID": name, "height": height} | ({"parentID": parent} if parent else {})
    return record(message, fields, caller="snowman/topological.go:150", **style)


def early_ended(replies, alpha=15):
    """A poll's line, closed as a node closes it: once no block's count can still cross `alpha`."""
    received = Counter()
    for count, reply in enumerate(replies, 1):
        received[reply] += 1
        waiting = len(replies) - count
        if all(n >= alpha or n + waiting < alpha for n in received.values()):
            break
    return poll(received, waiting)
