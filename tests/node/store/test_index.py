"""The index of ids, against a dictionary."""

import random
import shutil
from contextlib import closing

import pytest

from snowray.node.home import open_home
from snowray.node.store import StoreError, index, runs
from snowray.protocol.chain.digests import transaction_ids
from tests.node.store.chains import Grower
from tests.node.store.crashes import crashes

pytestmark = pytest.mark.usefixtures("small_index")


def places(hashed):
    return {id: (hashed.block.height, place) for place, id in enumerate(hashed.ids)}


def fill(home, draw, blocks, oracle):
    grower = Grower(home)
    for _ in range(blocks):
        oracle |= places(grower.grow(*(draw.randbytes(9) for _ in range(draw.choice([0, 1, 5, 30, 90])))))
    return oracle


def agrees(store, oracle, draw):
    for size in (1, index.FEW, 200):
        ids = draw.sample(list(oracle), min(size // 2 + 1, len(oracle)))
        ids += [draw.randbytes(32) for _ in range(size - len(ids))]
        assert store.locate(ids) == {id: oracle[id] for id in ids if id in oracle}


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_a_dictionary_through_merges_pruning_and_restarts(path, seed):
    draw, oracle = random.Random(seed), {}
    for _ in range(4):
        with open_home(path) as home:
            for _ in range(15):
                agrees(home.store, fill(home, draw, 2, oracle), draw)
                if draw.random() < 0.2:
                    home.store.maintain()
                    home.store.prune(5)
            assert home.store.locate(list(oracle)) == oracle


def test_runs_stay_few_with_no_idle_time(path):
    with open_home(path) as home:
        grower, most = Grower(home), 0
        for height in range(200):
            grower.grow(*(b"%d %d" % (height, i) for i in range(40)))
            most = max(most, len(list((path / "index").glob("*.run"))))
    # Two for each tripling of 200 runs, and those that are being merged.
    assert 3 <= most <= 13


def test_ids_that_share_a_prefix_or_a_whole_fingerprint_are_told_apart(path):
    """Flipping the top bits of two words keeps the fingerprint under every key, as no grinding could."""

    def twin(id, word):
        twin = bytearray(id)
        twin[7] ^= 128
        twin[8 * word + 7] ^= 128
        return bytes(twin)

    draw = random.Random(1)
    ids = [bytes(24) + draw.randbytes(8) for _ in range(100)] + [draw.randbytes(32) for _ in range(100)]
    twins, strangers = [twin(id, 1) for id in ids], [twin(id, 2) for id in ids] + [bytes(32), b"", b"short"]
    assert len(set(index.fingerprints(draw.randbytes(32), ids[0] + twins[0] + strangers[0]))) == 1
    with open_home(path) as home:
        grower = Grower(home)
        oracle = places(grower.grow(pruned_ids=b"".join(ids))) | places(
            grower.grow(pruned_ids=b"".join(twins))
        )
        assert home.store.locate([*strangers, *oracle]) == oracle
        assert [home.store.locate([id]) for id in (strangers[0], twins[0])] == [{}, {twins[0]: (2, 0)}]


def test_fingerprints_that_crowd_one_page_spill_onto_the_next(path, monkeypatch):
    real = index.fingerprints
    monkeypatch.setattr(index, "FEW", 0)
    monkeypatch.setattr(index, "fingerprints", lambda secret, ids: real(secret, ids) % 7 * ((2**64 - 1) // 6))
    draw = random.Random(2)
    with open_home(path) as home:
        oracle = fill(home, draw, 25, {})
        assert home.store.locate([*oracle, draw.randbytes(32)]) == oracle


def test_a_flipped_bit_anywhere_in_a_run_never_hides_a_transaction(path, tmp_path):
    draw, stopped = random.Random(3), 0
    with open_home(path) as home:
        oracle = fill(home, draw, 30, {})
    for trial in range(25):
        copy = shutil.copytree(path, tmp_path / f"copy-{trial}")
        run = draw.choice(sorted((copy / "index").glob("*.run")))
        content = bytearray(run.read_bytes())
        content[draw.choice([draw.randrange(80), -1, draw.randrange(len(content))])] ^= 1 << draw.randrange(8)
        run.write_bytes(content)
        with open_home(copy) as home:
            try:
                assert home.store.locate(list(oracle)) == oracle
            except StoreError as error:
                assert "rebuilds the index" in str(error)
                stopped += 1
        with open_home(copy) as home:
            assert home.store.locate(list(oracle)) == oracle
    assert stopped


@pytest.mark.parametrize("harm", ["deleted", "one run deleted", "cut", "renamed", "of a twin store"])
def test_a_start_rebuilds_what_is_missing_or_foreign(path, tmp_path, harm):
    twin = shutil.copytree(path, tmp_path / "twin")
    with open_home(path) as home, open_home(twin) as other:
        oracle = fill(home, random.Random(4), 30, {})
        fill(other, random.Random(5), 20, {})
    (first,) = index.run_files(path / "index")[:1]
    if harm in ("deleted", "of a twin store"):
        shutil.rmtree(path / "index")
    {
        "deleted": lambda: None,
        "one run deleted": first.unlink,
        "cut": lambda: first.write_bytes(first.read_bytes()[:-8]),
        "renamed": lambda: first.rename(path / "index" / "1-30.run"),
        "of a twin store": lambda: shutil.copytree(twin / "index", path / "index"),
    }[harm]()
    with open_home(path) as home:
        assert home.store.locate(list(oracle)) == oracle


def test_a_damaged_id_is_not_taken_for_a_miss(path):
    with open_home(path) as home:
        grower = Grower(home)
        grower.grow(*(b"old %d" % i for i in range(50)))
        grower.grow(b"new")
    (id,) = transaction_ids([b"old 7"])
    content = (path / "chain.db").read_bytes()
    (path / "chain.db").write_bytes(content.replace(id, id[:-1] + bytes([id[-1] ^ 1])))
    with open_home(path) as home:
        assert home.store.locate([id]) == {id: (1, 7)}
        home.store.prune(1)
    with open_home(path) as home, pytest.raises(StoreError, match=r"block 1 fails.*--recover"):
        home.store.locate([id])


def test_it_is_exact_after_a_crash_at_any_step(path, tmp_path):
    oracle = {}

    def work():
        with open_home(path) as home:
            grower = Grower(home)
            for height in range(5):
                oracle.update(places(grower.grow(*(b"%d %d" % (height, i) for i in range(45)))))
            home.store.prune(2)

    heights = []
    for copy in crashes(path, work, tmp_path):
        with open_home(copy) as home:
            heights.append(home.store.tip()[0])
            assert home.store.locate(list(oracle)) == {
                id: at for id, at in oracle.items() if at[0] <= heights[-1]
            }
    assert heights == sorted(heights)
    assert set(heights) == set(range(6))


def filter_words(path):
    """Of the largest run, with its number of entries."""
    with closing(runs.IndexRun(index.run_files(path / "index")[0])) as run:
        return len(run._filter), run.span.size


def test_a_large_run_has_a_filter_of_bounded_size_that_hides_nothing(path, monkeypatch):
    monkeypatch.setattr(runs, "FILTERED", 10**6)
    monkeypatch.setattr(runs, "FILTER_WORDS", 50)
    draw = random.Random(6)
    with open_home(path) as home:
        oracle = fill(home, draw, 40, {})
        agrees(home.store, oracle, draw)
        assert home.store.locate(list(oracle)) == oracle
    words, size = filter_words(path)
    assert words == 50 < size // 4


def test_runs_of_version_2_open_and_the_large_ones_gain_a_filter(path, monkeypatch):
    monkeypatch.setattr(runs, "FILTERED", 100)
    monkeypatch.setattr(runs, "_OLD_FILTERED", 100)
    with monkeypatch.context() as old, open_home(path) as home:
        old.setattr(runs, "_MAGIC", b"snowrun2")
        oracle = fill(home, random.Random(7), 40, {})
    monkeypatch.setattr(runs, "FILTERED", 10**6)
    files = index.run_files(path / "index")
    with open_home(path) as home:
        assert {file.read_bytes()[:8] for file in files} == {b"snowrun2"}
        assert filter_words(path)[0] == 0
        while home.store.maintain():
            assert home.store.locate(list(oracle)) == oracle
    words, size = filter_words(path)
    assert words == size // 4 + 1
    with open_home(path) as home:
        assert home.store.locate(list(oracle)) == oracle


def test_a_long_rebuild_shows_its_progress(path, monkeypatch, caplog):
    with open_home(path) as home:
        fill(home, random.Random(8), 12, {})
    shutil.rmtree(path / "index")
    monkeypatch.setattr(index, "_PROGRESS_S", 0)
    with caplog.at_level("INFO"), open_home(path):
        assert "rebuilding the index: at block 7 of 12" in caplog.text
