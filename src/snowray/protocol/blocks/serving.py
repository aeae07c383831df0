"""What a validator tells a peer that is behind, or that lacks a block."""

from snowray.protocol.blocks.candidates import Candidates
from snowray.protocol.chain.chain import payload_bytes
from snowray.protocol.context import Context
from snowray.protocol.proofs.sealing import Sealer
from snowray.protocol.storage import LostBlockError
from snowray.protocol.wire.messages import (
    MAX_BLOCK_BYTES,
    MAX_BLOCK_TRANSACTIONS,
    MAX_RUN,
    Block,
    Blocks,
    Fetch,
    Missing,
)


class Server:
    def __init__(self, context: Context, sealer: Sealer) -> None:
        self._context = context
        self._sealer = sealer
        self._awaiting_seal: dict[bytes, Fetch] = {}

    def on_fetch(self, peer: bytes, fetch: Fetch, candidates: Candidates) -> None:
        context, chain = self._context, self._context.chain
        if fetch.height <= chain.tip and fetch.block in (None, *chain.hashes(fetch.height, 1)):
            self._serve_final(peer, fetch)
        elif fetch.block is not None and fetch.block in candidates.blocks:
            context.send(peer, Blocks((candidates.blocks[fetch.block].block,)))
        else:
            context.send(peer, Missing(fetch.height, fetch.block))

    def _serve_final(self, peer: bytes, fetch: Fetch) -> None:
        context, chain = self._context, self._context.chain
        seal = chain.seal(chain.set_number(fetch.height)) if fetch.block is None else None
        sealed = seal.height if seal is not None and seal.height >= fetch.height else chain.tip
        if fetch.block is None and fetch.height <= chain.lineage.inherited:
            if chain.inheriting:
                # The way from a block to the genesis takes every inherited hash.
                context.send(peer, Missing(fetch.height, None))
                return
            sealed = chain.lineage.inherited
        run = self._run(fetch, min(max(fetch.until, fetch.height), sealed))
        if not run:
            context.send(peer, Missing(fetch.height, fetch.block, pruned=True))
        elif fetch.block is not None:
            context.send(peer, Blocks(run))
        else:
            self._sealer.want(run[-1].height)
            if (anchor := self._sealer.anchor_for_peer(run[-1].height)) is None:
                self._awaiting_seal[peer] = fetch
            else:
                context.send(peer, Blocks(run, anchor))

    def _run(self, fetch: Fetch, last: int) -> tuple[Block, ...]:
        """Final blocks of one set that together are no more than one full block."""
        run: list[Block] = []
        size = count = 0
        for height in range(fetch.height, min(last + 1, fetch.height + MAX_RUN)):
            try:
                block = self._context.chain.block(height)
            except LostBlockError:
                break
            size, count = size + payload_bytes(block), count + len(block.transactions)
            if (
                size > MAX_BLOCK_BYTES
                or count > MAX_BLOCK_TRANSACTIONS
                or (block.pruned_ids and not fetch.bare)
            ):
                break
            run.append(block)
            if block.change is not None:
                break
        return tuple(run)

    def forget(self, peer: bytes) -> None:
        self._awaiting_seal.pop(peer, None)

    def on_sealed(self) -> None:
        waiting, self._awaiting_seal = self._awaiting_seal, {}
        for peer, fetch in waiting.items():
            self._serve_final(peer, fetch)
