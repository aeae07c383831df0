from numba.core import caching

from snowray.design.lockstep.kernel.compiler import entry_point


def test_a_function_compiles_where_numba_has_nowhere_to_cache(monkeypatch):
    def read_only(_):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", read_only)
    assert entry_point(lambda x: x + 1)(2) == 3
