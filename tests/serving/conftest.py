import pytest
from signing import enrol
from support import pen

from mmsign.serving.service.service import VerificationService


@pytest.fixture
def desk(store):
    enrol(desk := VerificationService(store), *map(pen, range(5)))
    return desk
