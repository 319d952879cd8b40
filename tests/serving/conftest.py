import pytest
from desks import enrol
from support import pen

from mmsign.serving.desk import Desk


@pytest.fixture
def desk(store):
    enrol(desk := Desk(store), *map(pen, range(5)))
    return desk
