import numpy as np
import polars as pl
import pytest
from scipy import sparse

import finelocus as fl
from finelocus.pipeline import learn, merge_scan, plan_scan
from finelocus.pipeline.genome import Genome
from finelocus.pipeline.learn import learn_count_prior
from finelocus.pipeline.reader import Reader
from finelocus.pipeline.settings import ScanSettings
from finelocus.pipeline.task import Fitter
from finelocus.pipeline.windows import MHC, Hits, find_windows


@pytest.mark.parametrize(("count", "blocks"), [(5, False), (60, False), (5000, False), (60, True)])
def test_windows_are_disjoint_and_hold_every_hit_once(count, blocks, tmp_path):
    for start in range(1, 60_000_000, 1_000_000):
        (tmp_path / f"chr6_{start}_{start + 3_000_000}.npz").touch()
    rng, genome = np.random.default_rng(count), Genome({"ld": str(tmp_path) if blocks else "panel.bed"})
    hits = Hits(rng.integers(1, 60_000_000, count), rng.uniform(6, 20, count))
    regions = [window.region for window in find_windows("6", hits, ScanSettings(), genome, None)]
    assert np.all(sum((hits.position >= r.start) & (hits.position <= r.end) for r in regions) == 1)
    assert all(r == MHC or r.end - r.start <= (2e6 if blocks else 6e6) for r in regions)


def test_significant_variants_outside_given_regions_are_listed(study, tmp_path):
    (tmp_path / "loci.bed").write_text("chr2\t999999\t2000000\tsecond\n")
    plan = plan_scan(study.sumstats, study.ld, tmp_path / "out", regions=tmp_path / "loci.bed")
    assert plan.loci.select("locus", "start", "end").rows() == [("second", 1_000_000, 2_000_000)]
    others = study.table.filter((pl.col("beta") / pl.col("se")).abs() > 5.4513, pl.col("chromosome") != "2")
    assert plan.table("left_out")["variant_id"].equals(others["variant_id"])


def test_blocks_and_chromosome_files_give_the_same_locus(study, tmp_path):
    r = np.corrcoef(study.genotypes[0].T)
    sparse.save_npz(tmp_path / "chr1_1_3000001.npz", sparse.coo_matrix(np.tril(r) - np.eye(40) / 2))
    listed = study.table.head(40).select("variant_id", "chromosome", "position", a1="effect_allele", a2="other_allele")
    listed.write_csv(tmp_path / "chr1_1_3000001.vars", separator="\t")
    for name, ld in {"blocks": tmp_path, "files": study.folder / "chr{chromosome}.bed"}.items():
        plan = plan_scan(study.sumstats, ld, tmp_path / name)
        assert np.allclose(Reader(plan).locus(0).ld.rows(np.arange(40)), r, atol=1e-4)
    with pytest.raises(fl.InputError, match="no block of LD"):
        Reader(plan_scan(study.sumstats, tmp_path, tmp_path / "blocks")).locus(1)


def test_traits_in_one_file_share_a_batch(study, tmp_path):
    first = study.table.filter(chromosome="1")
    traits = [first.with_columns(phenotype_id=pl.lit("=a")), first.tail(30).with_columns(phenotype_id=pl.lit("b"))]
    pl.concat(traits).write_csv(tmp_path / "qtl.tsv", separator="\t")
    plan = plan_scan(tmp_path / "qtl.tsv", study.ld, tmp_path / "out", sensitivity=False)
    assert plan.n_batches == 1
    for number in (0, 1):
        Fitter(plan).run(number)
    assert merge_scan(plan).loci.select("locus", "n_used").rows() == [("=a", 40), ("b", 30)]


def test_a_phenotype_matrix_matches_single_regressions(study, tmp_path):
    rows = [["1", 1_000_000, 1_000_001, name, *values] for name, values in study.traits.items()]
    matrix = pl.DataFrame(rows, schema=["#chr", "start", "end", "phenotype_id", *study.people], orient="row")
    matrix.write_csv(path := tmp_path / "traits.bed", separator="\t")
    reader = Reader(plan_scan(None, study.ld, tmp_path / "out", phenotypes=path))
    for number, name in enumerate(study.traits):
        alone = fl.read_individuals(study.ld, path, trait=name, region="1:1-2000001")
        assert np.allclose(reader.locus(number).z, alone.z)


def test_neighbouring_traits_match_least_squares_and_a_null_one_is_kept_lightly(study, tmp_path):
    rng = np.random.default_rng(0)
    traits = {"gapped": np.where(rng.random(600) < 0.1, np.nan, study.traits["gene1"]), "flat": rng.normal(size=600)}
    explained = np.column_stack([study.genotypes[0], np.ones(600)])
    traits["flat"] -= explained @ np.linalg.lstsq(explained, traits["flat"])[0]
    middle, age = study.table["position"][20], rng.normal(size=600)
    pl.DataFrame({"IID": study.people, **traits}).write_csv(tmp_path / "traits.tsv", separator="\t")
    pl.DataFrame({"IID": study.people, "age": age}).write_csv(tmp_path / "age.tsv", separator="\t")
    (tmp_path / "places.tsv").write_text(f"trait chr pos\ngapped 1 {middle}\nflat 1 {middle + 1000}\n")
    files = {"phenotypes": "traits.tsv", "covariates": "age.tsv", "trait_positions": "places.tsv"}
    half = int(middle - study.table["position"][0])
    plan = plan_scan(
        None, study.ld, tmp_path / "out", cis_window_bp=half, **{k: tmp_path / v for k, v in files.items()}
    )
    fitter = Fitter(plan)
    for number in (0, 1):
        fitter.run(number)
    result = merge_scan(plan)
    assert plan.n_batches == 1
    for name, values in traits.items():
        last, known = result.fit(name).inputs.row(-1, named=True), np.isfinite(values)
        genotype = study.genotypes[0][:, study.table["variant_id"].index_of(last["variant_id"])]
        slopes = np.linalg.lstsq(np.column_stack([genotype, age, np.ones(600)])[known], values[known])[0]
        assert last["beta"] == pytest.approx(slopes[0], rel=1e-6)
    null = result.fit("flat")
    assert (null.signals, null.variants["effect_mean"].count()) == ([], 0)
    assert np.allclose(null.refit().pip, null.pip, atol=1e-4)


def test_a_locus_that_fails_the_ld_check_has_a_sensitivity_but_teaches_no_prior(study, tmp_path):
    z = np.random.default_rng(0).choice([-7.0, 7.0], 40)
    study.table.head(40).with_columns(beta=pl.col("se") * z, n=50_000).write_csv(tmp_path / "gwas.tsv", separator="\t")
    plan = plan_scan(tmp_path / "gwas.tsv", study.ld, tmp_path / "out")
    Fitter(plan).run(0)
    result = merge_scan(plan, report=False)
    assert result.loci["ld_check"].to_list() == ["fail"]
    assert "geometric:1" in result.table("sensitivity")["prior"]
    assert result.learned_count_prior is None
    assert result.summary["warnings"][0].startswith(f"The statistics contradict the LD at {result.loci['locus'][0]}.")


def test_tau_is_learned_from_curves_of_either_spacing():
    """Strong effects of size β give τ the log likelihood log(τ) / 2 - τ / β² each, which peaks at β² / 2."""
    prior = fl.PiMOM(1.0)
    about = {"effect_prior": prior.to_dict(), "z_per_effect": 1e4}
    loci = [
        about | {"tau_curve": {"log_likelihood": list(np.log(factors) / 2 - factors / 6), "count_prior": [0, 1]}}
        for factors in (learn.TRIED_FACTORS, learn.TAU_FACTORS) * 20
    ]
    assert learn.learn_tau(loci, 5.45)["learned"] == pytest.approx(3, rel=0.02)


def test_the_learned_prior_undoes_selection():
    """With each locus's count known, the answer is the true proportions, though most small counts went unseen."""
    regions, missed = np.array([5000, 3000, 2000]), np.array([1, 0.5, 0.25])
    counts = np.repeat(np.arange(3), (regions * (1 - missed)).astype(int))
    log_evidence = np.where(counts[:, None] == np.arange(3), 0, -np.inf)
    learned, error = learn_count_prior(log_evidence, np.full(3, 1 / 3), missed, regions @ missed)
    assert np.allclose(learned, [0.5, 0.3, 0.2], atol=1e-3)
    assert error[1] == pytest.approx(np.sqrt(0.15 * 0.85 / 10_000) / 0.5, rel=0.02)  # binomial
