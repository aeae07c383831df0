"""All that a node keeps of its chain. docs/validator/storage.md describes the files."""

from snowray.node.store.errors import StoreError
from snowray.node.store.live import MIN_KEEP_BLOCKS, Store

__all__ = ["MIN_KEEP_BLOCKS", "Store", "StoreError"]
