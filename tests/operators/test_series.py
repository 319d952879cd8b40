import numpy as np
import pytest
from scipy.interpolate import CubicHermiteSpline
from scipy.ndimage import gaussian_filter1d

from mmsign.operators.series import cubic, evenly_to, quantile, sizes, slope, smooth


@pytest.mark.parametrize("rows", [2, 3, 50])
def test_the_quick_forms_equal_numpys_and_scipys(rows):
    values = np.random.default_rng(rows).normal(size=(rows, 3))
    assert np.allclose(slope(values), np.gradient(values, axis=0))
    assert np.allclose(sizes(values), np.linalg.norm(values, axis=1))
    assert np.allclose(smooth(values, 2.5, long_tails=True), gaussian_filter1d(values, 2.5, axis=0, mode="nearest"))
    assert np.array_equal(evenly_to(0.7, rows - 1), np.linspace(0, 0.7, rows - 1))
    for share in (0, 0.5, 0.7, 1):
        assert quantile(values[:, 0], share) == pytest.approx(np.quantile(values[:, 0], share))


def test_a_cubic_on_uneven_times_has_the_slopes_of_a_parabola_through_each_three():
    random = np.random.default_rng(0)
    t, values = random.uniform(0.1, 1, 20).cumsum(), random.normal(size=(20, 2))
    at = np.linspace(t[0], t[-1], 77)
    assert np.allclose(cubic(t, values, at, np.inf), CubicHermiteSpline(t, values, np.gradient(values, t, axis=0))(at))
