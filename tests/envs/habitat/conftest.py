import pytest

from hogwild_envs.errors import InputError
from hogwild_envs.habitat.environments import on_habitat
from hogwild_envs.habitat.install import import_habitat


@pytest.fixture(autouse=True)
def _skip_without_habitat(request):
    if request.node.get_closest_marker("habitat"):
        try:
            import_habitat()
        except InputError:
            pytest.skip("habitat_sim does not import; see docs/habitat.md")


@pytest.fixture(params=["builtin", pytest.param("habitat", marks=pytest.mark.habitat)])
def on_backend(request):
    """Takes a class of environments or of fixed episodes to each back end in turn."""
    return on_habitat if request.param == "habitat" else lambda kind: kind
