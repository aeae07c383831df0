import shutil
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.node.application.fake import Fake
from tests.node.harness import configure


@pytest.fixture
def fake():
    """Give a node's directory an application on a thread. Ask for it before `host`, so that it ends last."""
    with ExitStack() as stack:

        def attach(path):
            application = stack.enter_context(closing(Fake()))
            configure(path, f'application = "{application.url}"')
            return application

        yield attach


@pytest.fixture
def tally():
    """Give a node's directory the class of tally.py."""

    def attach(path):
        shutil.copy(Path(__file__).with_name("tally.py"), path)
        configure(path, 'application = "tally.py:Tally"')
        return path

    return attach
