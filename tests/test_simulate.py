import numpy as np
import pytest

from finelocus import InputError, PiMOM
from finelocus.simulate import simulate_genotypes, simulate_study


def test_genotypes_have_blocks_of_ld():
    genotypes = simulate_genotypes(2000, 1000, seed=1)
    assert (genotypes.shape, genotypes.dtype, np.unique(genotypes).tolist()) == ((2000, 1000), np.int8, [0, 1, 2])
    ld = np.corrcoef(genotypes.T) - np.eye(1000)
    assert ld.max() > 0.99 > -0.99 > ld.min()
    assert np.mean(np.diag(ld, 1) ** 2) > 0.1 > 0.005 > np.mean(np.diag(ld, 600) ** 2)
    minor = 0.5 - np.abs(genotypes.mean(axis=0) / 2 - 0.5)
    assert minor.min() < 0.03 < 0.45 < minor.max()


def test_every_variant_varies_in_a_tiny_sample():
    assert simulate_genotypes(3, 500).std(axis=0).min() > 0


def test_the_seed_decides_the_study():
    first, again, other = (simulate_study(100, 50, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.phenotype, again.phenotype)
    assert first.variants.equals(again.variants)
    assert not np.array_equal(first.genotypes, other.genotypes)


def test_the_default_study_has_three_clear_signals():
    study = simulate_study()
    locus = study.locus()
    assert (locus.in_sample, locus.used.all(), len(study.causal)) == (True, True, 3)
    assert np.all(locus.z[study.causal] * np.sign(study.effects) > 6)
    assert np.abs(np.corrcoef(study.genotypes[:, study.causal].T) - np.eye(3)).max() <= 0.2
    assert np.diff(study.variants["position"]).min() > 0
    assert not set(study.variants["effect_allele"] + study.variants["other_allele"]) & {"AT", "TA", "CG", "GC"}


@pytest.mark.parametrize("options", [{}, {"n_causal": 0}, {"effect_prior": PiMOM(0.1, r=3, scale="allele")}])
def test_effects_are_per_allele_over_unit_noise(options):
    study = simulate_study(20_000, 60, **options)
    design = np.column_stack([np.ones(20_000), study.genotypes[:, study.causal]])
    estimate, squares = np.linalg.lstsq(design, study.phenotype)[:2]
    se = np.sqrt(np.diag(np.linalg.inv(design.T @ design)))
    assert np.all(np.abs(estimate[1:] - study.effects) < 4 * se[1:])
    assert squares[0] / 20_000 == pytest.approx(1, abs=0.04)  # four standard errors


@pytest.mark.parametrize(
    ("options", "message"),
    [({"n_people": 0}, "n_people"), ({"n_variants": 2}, "n_causal"), ({"n_people": 10**9}, "limit")],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        simulate_study(**options)
