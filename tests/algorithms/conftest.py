import pytest

from hogwild.processes.child import one_thread


@pytest.fixture(scope="module", autouse=True)
def one_thread_of_torch():
    with one_thread():
        yield
