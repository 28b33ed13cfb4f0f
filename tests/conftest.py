import os
from pathlib import Path

import pytest
from hypothesis import settings
from support import Lab

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    if "SLICESTACK_TEST_DATA" not in os.environ:
        pytest.skip("set SLICESTACK_TEST_DATA to the folder of real scans")
    return Path(os.environ["SLICESTACK_TEST_DATA"])


@pytest.fixture(scope="session")
def shared_lab(tmp_path_factory):
    """A small phantom cohort and a work directory, for tests that only add to them."""
    return Lab.create(tmp_path_factory.mktemp("lab"))


@pytest.fixture(scope="session")
def finished_run(shared_lab):
    return shared_lab.train("slice.epochs=3")


@pytest.fixture
def lab(tmp_path):
    return Lab.create(tmp_path, scans=24)


@pytest.fixture
def lenient(monkeypatch):
    """The tests' tiny encoder cannot draw, and is let measure lesions all the same."""
    monkeypatch.setattr("callbacks.hand_off._LEAST_DICE", 0)
