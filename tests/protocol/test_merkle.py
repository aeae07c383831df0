from hashlib import sha256

import pytest

from snowray.protocol.chain import merkle

LEAVES = [sha256(bytes([number])).digest() for number in range(70)]


def slow_root(leaves):
    """RFC 9162's definition: split at the largest power of two below the count."""
    if len(leaves) == 1:
        return leaves[0]
    middle = 1
    while 2 * middle < len(leaves):
        middle *= 2
    return sha256(b"\1" + slow_root(leaves[:middle]) + slow_root(leaves[middle:])).digest()


def test_the_root_and_a_history_reopened_at_any_length_match_the_definition():
    stored = {}
    for count, leaf in enumerate(LEAVES, 1):
        history = merkle.History(count - 1, stored.__getitem__)
        stored[count] = history.append(leaf)
        assert history.root == merkle.root(LEAVES[:count]) == slow_root(LEAVES[:count])
        for index in range(count):
            path = merkle.path(index, count, history.span)
            assert len(path) <= (count - 1).bit_length()
            assert merkle.root_by_path(LEAVES[index], index, count, path) == history.root


@pytest.mark.parametrize("count", [2, 7, 64, 69])
def test_a_path_fits_only_its_own_leaf_and_place(count):
    root = slow_root(LEAVES[:count])
    path = merkle.path(1, count, lambda start, end: slow_root(LEAVES[start:end]))
    assert [
        place for place in range(-1, 99) if merkle.root_by_path(LEAVES[1], place, count, path) == root
    ] == [1]
    assert merkle.root_by_path(LEAVES[0], 1, count, path) != root
    # An inner node cannot pose as a leaf with a shorter path.
    assert merkle.root_by_path(slow_root(LEAVES[:2]), 0, count, path[1:]) is None
