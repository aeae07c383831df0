"""Ctrl-C while a library is loading, which can otherwise end in a traceback or be lost."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_RETRY_SECONDS = 0.05


@contextmanager
def quiet_interrupts() -> Iterator[None]:
    """Within this, Ctrl-C always comes out as `KeyboardInterrupt`. After it, Ctrl-C ends the process.

    An interrupted extension module can raise `ImportError` in its place. Python also prints and drops an
    interrupt that falls within a callback, and imports run many of those.
    """
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    interrupted = False
    usual_hook = sys.unraisablehook

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    def on_dropped(dropped: "sys.UnraisableHookArgs") -> None:
        if not interrupted:
            usual_hook(dropped)
        elif dropped.exc_type is KeyboardInterrupt:
            threading.Timer(_RETRY_SECONDS, signal.raise_signal, [signal.SIGINT]).start()

    sys.unraisablehook = on_dropped
    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except Exception as error:
        if interrupted:
            raise KeyboardInterrupt from error
        raise
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
