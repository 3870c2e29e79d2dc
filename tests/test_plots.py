import io
import sys

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

import finelocus as fl
from finelocus import plots
from finelocus.analysis.tau import FACTORS, TauEstimate

pyplot = pytest.importorskip("matplotlib.pyplot")
NOT_MATH = r"$\frac{$"  # drawing fails if this is parsed


@pytest.fixture(autouse=True)
def _close_figures():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def study():
    return fl.simulate_study(n_variants=300)


@pytest.fixture(scope="module")
def fit(study):
    """With awkward ids, one flipped z and one missing."""
    z = study.locus().z.copy()
    z[np.argsort(-np.abs(z))[6]] *= -1
    z[np.abs(z).argmin()] = np.nan
    variants = study.variants.with_columns(variant_id=NOT_MATH + pl.col("variant_id"), chromosome=pl.lit(NOT_MATH))
    return fl.finemap(fl.Locus(z=z, ld=fl.GenotypeLD(study.genotypes), n=4000, in_sample=True, variants=variants))


@pytest.fixture(scope="module")
def bare_null():
    return fl.finemap(fl.Locus(z=np.linspace(-1, 1, 20), ld=np.eye(20), n=5000), count_prior=[0.5, 0, 0.5])


@pytest.mark.parametrize("name", ["fit", "bare_null"])
def test_every_figure_draws_on_the_axes_given(name, request):
    fit = request.getfixturevalue(name)
    figure, axes = pyplot.subplots(5)
    subjects = dict.fromkeys([plots.association, plots.pips, plots.counts, plots.expected_z], fit)
    for ax, (plot, subject) in zip(
        axes, {**subjects, plots.pips_across_priors: fit.sensitivity()}.items(), strict=True
    ):
        assert plot(subject, ax) is ax
    figure.savefig(io.BytesIO(), format="pdf")
    assert len(pyplot.get_fignums()) == 1


def test_the_locus_figure_shows_p_ld_and_sets(fit, study):
    above, below = plots.locus(fit, signal=2)
    _, dots, lead = above.collections
    position, z = study.variants["position"].to_numpy() / 1e6, fit.variants["z"].to_numpy()
    rows, (lead,) = (np.searchsorted(position, points.get_offsets()[:, 0]) for points in (dots, lead))
    assert lead in fit.credible_sets[1].members
    assert np.asarray(dots.get_offsets())[:, 1] == pytest.approx(-np.log10(2 * norm.sf(np.abs(z[rows]))))
    assert np.asarray(dots.get_array()) == pytest.approx(np.corrcoef(study.genotypes.T)[lead, rows] ** 2, abs=1e-3)
    for signal, points in zip(fit.signals, below.collections[:-1], strict=True):
        assert np.array_equal(points.get_offsets(), np.column_stack([position, fit.pip])[signal.best_set.members])


def test_genes_are_drawn_below_the_pips_without_overlap(study, tmp_path):
    fit = fl.finemap(study.locus())
    lead = study.variants["position"][fit.signals[0].lead]
    crowd = [f"1\t{lead + 500 + j}\t{lead + 900 + j}\tCROWD{j}\n" for j in range(10)]
    (path := tmp_path / "genes.bed").write_text(
        "".join([*crowd, f"1\t{lead - 101}\t{lead + 100}\tHIT\t0\t-\n", "2\t1\t9\tFAR\n"])
    )
    above, _ = plots.locus(fit, genes=path)
    above.figure.savefig(io.BytesIO(), format="pdf")
    track = above.figure.axes[2]
    names = [text.get_text() for text in track.texts]
    assert names == ["←HIT", *(f"CROWD{j}" for j in range(5)), "5 genes not shown"]
    assert track.lines[0].get_xdata() == pytest.approx([(lead - 100) / 1e6, (lead + 100) / 1e6], abs=1e-9)
    assert track.get_xlim() == above.get_xlim()
    boxes = [text.get_window_extent() for text in track.texts]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_a_gene_track_needs_positions(bare_null, tmp_path):
    with pytest.raises(fl.InputError, match="positions on one named chromosome"):
        plots.locus(bare_null, genes=tmp_path / "genes.bed")


def test_flagged_variants_are_named(fit):
    flagged = fit.variants["variant_id"][fit.ld_check.flagged[0].variant]
    assert flagged in [text.get_text() for text in plots.expected_z(fit).texts]


def test_the_bars_are_the_prior_and_the_posterior(fit):
    before, after = (bars.datavalues for bars in plots.counts(fit).containers)
    assert before == pytest.approx(fit.count_prior[: len(before)])
    assert after == pytest.approx(fit.count_posterior[: len(after)])
    assert after.sum() > 0.99


def test_only_the_normal_density_has_mass_at_zero():
    lines = plots.effect_priors(fl.PiMOM(0.0083), normal=fl.Normal(0.15)).lines
    assert [np.interp(0, *line.get_data()) for line in lines] == pytest.approx([0, norm.pdf(0, scale=0.15)])


def test_the_estimate_of_tau_is_marked():
    estimate = TauEstimate.from_curve(fl.PiMOM(0.01), FACTORS, -(np.log(FACTORS) ** 2))
    assert plots.tau_likelihood(estimate).lines[-1].get_xdata()[0] == estimate.tau


def test_mistakes_are_named(fit, monkeypatch):
    with pytest.raises(fl.InputError, match="no signal 9"):
        plots.association(fit, signal=9)
    with pytest.raises(fl.InputError, match="same scale"):
        plots.effect_priors(fl.PiMOM(0.01), normal=fl.Normal(0.1, "allele"))
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(fl.InputError, match=r"\[plots\]"):
        plots.pips(fit)
