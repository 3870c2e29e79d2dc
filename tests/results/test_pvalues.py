import numpy as np
from scipy.stats import norm

from finelocus.results.pvalues import neg_log10_p


def test_it_matches_scipy_far_into_the_tail():
    z = np.array([0, -1, 5.45, 36, 37, 200, np.nan])
    # The series' first omitted term is 5 / (8 x^4), or 6e-7 in log10 at x = 26.
    np.testing.assert_allclose(neg_log10_p(z), -(norm.logsf(np.abs(z)) + np.log(2)) / np.log(10), atol=1e-6, rtol=0)
