import pytest
from signing import enrol
from support import pen

from mmsign.serving.local_client import LocalClient
from mmsign.serving.service.service import VerificationService


@pytest.fixture
def service(store):
    enrol(service := VerificationService(store), *map(pen, range(5)))
    return service


@pytest.fixture
def bank(service):
    """The local client of the tenant that `service` has enrolled a signer for."""
    return LocalClient(service.store, "bank")
