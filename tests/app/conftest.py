import pytest

from snowray.app.child import Child
from tests.app.harness import SCRIPTED, Local, Remote


@pytest.fixture
def local(tmp_path):
    made = []

    def opened(app_state=None, application=None, name=None):
        made.append(Local(tmp_path / (name or str(len(made))), app_state, application))
        return made[-1]

    yield opened
    for one in made:
        one.store.close()


@pytest.fixture
def started(tmp_path):
    made = []

    def start(name="state", application=SCRIPTED):
        child = Child(application, tmp_path / name)
        made.append((child, Remote(child.path)))
        child.wait_until_ready()
        return made[-1]

    yield start
    for child, remote in made:
        remote.close()
        child.close()
