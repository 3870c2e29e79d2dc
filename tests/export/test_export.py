import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from base_fixture import SHARED, base, needs_shared
from bed_reader import to_bed
from cli_runs import refusal, run, table
from coloc_cases import SIZE, VARIANTS
from scipy.special import logsumexp
from scipy.stats import norm

import finelocus as fl
from finelocus.export import FORMATS, export_results


@pytest.fixture(scope="module")
def study():
    return fl.simulate_study(2000, 120, 2, heritability=0.1, seed=1)


@pytest.fixture(scope="module")
def fit(study):
    return fl.finemap(study.locus())


def test_one_signal_has_wakefields_bayes_factors(tmp_path):
    ld = 0.9 ** np.abs(np.subtract.outer(np.arange(30), np.arange(30)))
    z, n, sd = 7 * ld[10], 1e6, 0.005
    locus = fl.Locus(z=z, ld=ld, n=n, in_sample=True)
    fit = fl.finemap(locus, count_prior=[0.5, 0.5], effect_prior=fl.Normal(sd))
    (file,) = export_results(fit, "coloc", tmp_path).files
    expected = norm.logpdf(z, scale=np.sqrt(1 + n * sd**2)) - norm.logpdf(z)
    np.testing.assert_allclose(table(file)["signal1"][:-1], expected, atol=0.02)
    assert table(file).row(-1) == ("null", "null", 0)


def test_each_signals_bayes_factors_give_its_pips(fit, tmp_path):
    found = table(export_results(fit, "coloc", tmp_path).files[0])
    assert len(fit.credible_sets) == 2
    for number, own in enumerate(fit.credible_sets, 1):
        log_bf = found[f"signal{number}"].to_numpy()
        np.testing.assert_allclose(np.exp(log_bf - logsumexp(log_bf))[own.members], fit.pip[own.members], atol=0.08)


@pytest.mark.parametrize(("alt", "sign"), [("effect", 1), ("other", -1)])
def test_open_targets_turns_effects_to_alt(fit, tmp_path, alt, sign):
    found = pl.read_parquet(export_results(fit, "open-targets", tmp_path, alt=alt).files[0])
    for row, own in zip(found.iter_rows(named=True), fit.credible_sets, strict=True):
        lead = fit.variants.row(own.lead, named=True)
        alleles = (lead["other_allele"], lead["effect_allele"])[::sign]
        assert row["variantId"] == "_".join(("1", str(lead["position"]), *alleles))
        assert row["beta"] == sign * lead["beta"]
        p = row["pValueMantissa"] * 10.0 ** row["pValueExponent"]
        assert p / (2 * norm.sf(abs(lead["z"]))) == pytest.approx(1, rel=1e-3)
        assert sum(member["is95CredibleSet"] for member in row["locus"]) == len(own)
        assert row["purityMinR2"] == pytest.approx(own.min_abs_r**2, abs=1e-5)


def test_open_targets_probabilities_never_sum_to_over_one(tmp_path):
    """Two causal variants in close LD make one set whose PIPs sum to more."""
    ld = 0.97 ** np.abs(np.subtract.outer(np.arange(SIZE), np.arange(SIZE)))
    locus = fl.Locus(z=5 * (ld[26] + ld[34]), ld=ld, n=50_000, in_sample=True, variants=VARIANTS)
    fit = fl.finemap(locus, count_prior=[0.3, 0.4, 0.3])
    assert fit.pip[fit.credible_sets[0].members].sum() > 1.001
    (members,) = pl.read_parquet(export_results(fit, "open-targets", tmp_path, alt="effect").files[0])["locus"]
    assert members.struct["posteriorProbability"].sum() == pytest.approx(1)


def test_exporting_needs_no_posix_module():
    code = "import sys; sys.modules['fcntl'] = None; import finelocus.export.part, finelocus.export.colocalisation"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_ref_column_says_which_allele_is_alt(study, tmp_path):
    locus, odd = study.locus(), pl.int_range(pl.len()) % 2 == 1
    statistics = study.variants.select(
        pl.col("chromosome").alias("#CHROM"),
        POS="position",
        ID="variant_id",
        REF=pl.when(odd).then("effect_allele").otherwise("other_allele"),
        ALT=pl.when(odd).then("other_allele").otherwise("effect_allele"),
        A1="effect_allele",
        BETA=pl.Series(locus.beta),
        SE=pl.Series(locus.se),
    )
    statistics.write_csv(tmp_path / "a.tsv", separator="\t")
    fit = fl.finemap(fl.read_locus(tmp_path / "a.tsv", np.corrcoef(study.genotypes.T), n=2000))
    found = table(export_results(fit, "locuszoom", tmp_path / "out").files[0])
    assert found["ref"].to_list() == statistics["REF"].to_list()
    np.testing.assert_allclose(found["beta"], locus.beta * np.tile([1, -1], 60))


def test_locuszoom_files_answer_tabix_queries(fit, study, tmp_path):
    pysam = pytest.importorskip("pysam")
    export_results(fit, "locuszoom", tmp_path, alt="effect")
    position = study.variants["position"][50]
    (line,) = pysam.TabixFile(str(tmp_path / "fit.locuszoom.tsv.gz")).fetch("1", position - 1, position)
    assert line.split("\t")[2] == "sim51"
    rows = [
        line.split("\t") for line in pysam.TabixFile(str(tmp_path / "fit.ld.tsv.gz")).fetch("1", position - 1, position)
    ]
    assert len(rows) == 2
    for row in rows:
        pair = study.genotypes[:, [50, study.variants["position"].index_of(int(row[1]))]]
        assert float(row[6]) == pytest.approx(np.corrcoef(pair.T)[0, 1] ** 2, abs=1e-4)


@needs_shared
def test_headers_are_those_of_the_real_files(fit, tmp_path):
    export_results(fit, "finemap", tmp_path)
    export_results(fit, "eqtl-catalogue", tmp_path, alt="effect")
    real = {
        "fit.snp": "loci/APOE_dementia_panukb/finemap.snp",
        "credible_sets.tsv": "sumstats/eqtl_catalogue/QTD000584.credible_sets.tsv",
        "lbf_variable.txt": "sumstats/eqtl_catalogue/QTD000584.lbf_variable.txt",
    }
    for ours, theirs in real.items():
        assert (tmp_path / ours).read_text().splitlines()[0] == (SHARED / theirs).read_text().splitlines()[0]
    files = tmp_path / "fit.cred2", SHARED / "loci/APOE_dementia_panukb/finemap.cred2"
    ours, theirs = (
        [(line.split()[0], len(line.split())) for line in file.read_text().splitlines()[:7]] for file in files
    )
    assert ours == theirs


def test_unknown_alleles_are_refused_and_nothing_is_left(fit, study, tmp_path):
    fit.save(tmp_path / "fit", report=False, sensitivity=False)
    assert "--alt effect" in refusal("export", tmp_path / "fit", "--format", "open-targets", "--out", tmp_path / "out")
    with pytest.raises(fl.InputError, match="no chromosome"):
        export_results(fl.finemap(study.locus(variants=None)), "eqtl-catalogue", tmp_path / "out", alt="effect")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("format", FORMATS)
def test_a_locus_without_a_signal(tmp_path, format):
    fit = fl.finemap(fl.simulate_study(500, 30, 0).locus())
    exported = export_results(fit, format, tmp_path, alt="effect")
    assert any("no credible set" in warning for warning in exported.warnings)
    assert exported.files[0].stat().st_size > 0


def test_each_study_of_a_joint_fit_gets_a_safe_name(study, tmp_path):
    joint = fl.finemap_traits([study.locus()] * 2, trait_correlation=0, names=["../a b", "A/B"])
    joint.save(tmp_path / "joint", report=False, sensitivity=False)
    for format in FORMATS:
        run("export", tmp_path / "joint", "--format", format, "--alt", "effect", "--out", tmp_path / "out")
    assert {file.name for file in (tmp_path / "out").glob("*.coloc.tsv")} == {"a_b.coloc.tsv", "A_B_2.coloc.tsv"}
    assert set(pl.read_parquet(tmp_path / "out/study_locus.parquet")["studyId"]) == set(joint.names)


def test_each_locus_of_a_scan(tmp_path):
    data, out = base(), tmp_path / "out"
    statistics = pl.concat(
        [data.table, data.table.with_columns(chromosome=pl.lit("2"), variant_id="x" + pl.col("variant_id"))]
    )
    statistics.write_csv(tmp_path / "gwas.tsv", separator="\t")
    labels = {"sid": "variant_id", "chromosome": "chromosome", "bp_position": "position"}
    labels |= {"allele_1": "effect_allele", "allele_2": "other_allele"}
    to_bed(
        tmp_path / "ld.bed",
        np.tile(data.calls(2000), 2),
        {key: statistics[name].to_numpy() for key, name in labels.items()},
    )
    run("scan", tmp_path / "gwas.tsv", "--ld", tmp_path / "ld.bed", "--out", tmp_path / "scan", "--no-report")
    for format in ("coloc", "eqtl-catalogue"):
        run("export", tmp_path / "scan", "--format", format, "--alt", "effect", "--name", "ldl", "--out", out)
    assert len(list(out.glob("*.coloc.tsv"))) == 2
    sets = table(out / "credible_sets.tsv")
    assert sets["region"].n_unique() == 2
    assert sets["cs_id"].n_unique() == len(table(tmp_path / "scan/credible_sets.tsv"))
    assert set(sets["molecular_trait_id"]) == {"ldl"}
