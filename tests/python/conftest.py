import numpy as np
import PIL.Image
import pytest
from programs import SAMPLE_DIRECTORY, Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server") / "log") as server:
        yield server


@pytest.fixture
def pixels():
    with PIL.Image.open(SAMPLE_DIRECTORY / "astronaut.png") as image:
        return np.array(image)[80:144, 180:260]


@pytest.fixture
def photo_path(pixels, tmp_path):
    PIL.Image.fromarray(pixels).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"
