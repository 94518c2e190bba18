import pytest

from algorithms.rewards.workers import HOUSES
from hogwild.cli.concepts import main as concepts


@pytest.fixture(scope="session")
def predictor_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("concepts") / "new folder" / "concepts.pt"
    concepts(["--concepts=8", "--walks=96", "--updates=200", f"--scenes={HOUSES}", f"--out={path}"])
    return path
