import numpy as np
import pytest

import finelocus as fl


def test_a_variant_does_not_lead_on_what_it_borrowed():
    """The untested cause, 5, is counted with 4, to which it is closest. Of the tested, 6 has the larger z."""
    position = np.array([0, 1, 2, 3, 4.1, 5, 6, 7, 8, 9])
    ld = 0.97 ** np.abs(position[:, None] - position)
    z = 10 * ld[5]
    z[5], z[6] = np.nan, z[6] + 0.08
    fit = fl.finemap(fl.Locus(z=z, ld=ld, n=50_000, in_sample=True), count_prior="fixed:1")
    (signal,) = fit.signals
    assert (fit.posterior.pip.argmax(), fit.pip.argmax()) == (4, 6)
    assert signal.lead == signal.credible_set.lead == 6
    assert np.all(np.diff(fit.pip[signal.credible_set.members]) <= 0)
    assert signal.marginal_z == fit.candidates.z[fit.candidates.variants == 6]


def test_a_stray_with_the_top_pip_is_only_an_alternative():
    """Variant 0 has the largest z, but ten proxies of one another together hold more of the signal."""
    ld = np.full((11, 11), 0.98)
    ld[0] = ld[:, 0] = 0.45
    np.fill_diagonal(ld, 1)
    fit = fl.finemap(fl.Locus(z=[6.1, *[6.0] * 10], ld=ld, n=50_000, in_sample=True), count_prior="fixed:1")
    (signal,) = fit.signals
    assert fit.pip.argmax() == 0
    assert sorted(signal.best_set.members) == list(range(1, 11))
    assert signal.lead == signal.best_set.lead
    assert signal.best_set.coverage == pytest.approx(fit.pip[1:].sum())
    assert [other.members.tolist() for other in signal.alternatives] == [[0]]
