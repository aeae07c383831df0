"""What each release can read. All speak version 2 of the wire, and a later revision only adds to it."""

from snowray.protocol.wire.codec import Message
from snowray.protocol.wire.messages import Block, Blocks, Change, Proposal

FIRST_REVISION = 1
"""It runs only `ray-async`, under the terms of the genesis, and drops a link that carries anything newer."""
REVISION = 2
"""This release's. It adds `ray-bft`, changes of terms, the time of a block, and every tag after 20."""
_LAST_FIRST_TAG = 20


def _is_new(block: Block) -> bool:
    return block.time is not None or (block.change is not None and block.change.terms is not None)


def revision_of(message: Message) -> int:
    """The earliest that can read it."""
    match message:
        case Change():
            new = message.terms is not None
        case Proposal():
            new = _is_new(message.block)
        case Blocks(blocks, anchor):
            header = None if anchor is None else anchor.header
            new = any(map(_is_new, blocks)) or (header is not None and header.time is not None)
        case _:
            new = message.__struct_config__.tag not in range(_LAST_FIRST_TAG + 1)
    return REVISION if new else FIRST_REVISION
