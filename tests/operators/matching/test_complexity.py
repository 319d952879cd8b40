import numpy as np
import pytest
from support import QUIET, SMALL, refused

from mmsign.formats import PenTrace, PoorSignature, read_dataset, read_recording
from mmsign.operators import derive
from mmsign.operators.matching.complexity import require_protectable
from mmsign.operators.series import smooth
from mmsign.operators.simulation.disguises import mapped, tapped
from mmsign.operators.simulation.scene import simulate

AROUND = np.exp(2j * np.pi * np.linspace(0.1, 1.2, 12))
PLAIN = {
    "dash": [[0, 1]],
    "upright dash": [[0, 1j]],
    "tick": [[0.4j, 0.3, 1 + 1j]],
    "circle": [AROUND],
    "cross": [[1j, 1], [1 + 1j, 0]],
    "plus": [[0.5 + 1j, 0.5], [0.5j, 1 + 0.5j]],
    "two arcs": [AROUND[:6], AROUND[:6] + 2],
    "zed": [[1j, 1 + 1j, 0, 1]],
}


def drawn(strokes, random):
    """Through these corners, by a hand that wobbles by 1% of the size."""
    t, path = [], []
    for number, corners in enumerate(strokes):
        eased = smooth(np.r_[np.zeros(5), np.linspace(0, len(corners) - 1, 50), np.full(5, len(corners) - 1)], 2)
        path += list(np.interp(eased, np.arange(len(corners)), corners))
        t += list(0.8 * number + np.arange(len(eased)) / 100)
    wobble = 0.03 * smooth(random.normal(size=(len(t), 2)), 3)
    return PenTrace(np.array(t), {"x": np.real(path) + wobble[:, 0], "y": np.imag(path) + wobble[:, 1]})


@pytest.mark.parametrize("shape", PLAIN)
def test_a_plain_shape_is_refused_however_it_lies(shape):
    random = np.random.default_rng(0)
    for _ in range(10):
        with refused("too_simple", "a.csv is so simple"):
            require_protectable("a.csv", derive(tapped(mapped(drawn(PLAIN[shape], random), random), random))[1])


@pytest.mark.parametrize("shape", PLAIN)
def test_a_plain_shape_is_refused_by_radar(shape):
    capture = simulate(drawn(PLAIN[shape], np.random.default_rng(0)), SMALL, QUIET, 0).capture
    with pytest.raises(PoorSignature):
        require_protectable("a.bin", derive(capture)[1])


def test_real_signatures_and_scribbles_are_not_refused(outside_data):
    entries = [one for one in read_dataset(outside_data / "svc2004/Task1.zip") if one.labels.label == "genuine"]
    scribbles = [read_recording(path) for path in (outside_data / "reports/references").glob("*.csv")]
    assert (len(entries), len(scribbles)) == (800, 6)
    for trace in [one.read() for one in entries] + scribbles:
        require_protectable("a", derive(trace)[1])
