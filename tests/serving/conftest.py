import pytest
from signing import enrol
from support import pen

from mmsign.serving.service.service import VerificationService


@pytest.fixture
def service(store):
    enrol(service := VerificationService(store), *map(pen, range(5)))
    return service
