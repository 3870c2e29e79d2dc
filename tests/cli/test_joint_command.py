"""``finelocus joint``, and the folders that it writes."""

import shutil

import numpy as np
import polars as pl
import pytest
from base_fixture import SHARED, base, needs_shared
from cli_runs import refusal, run, summary, table
from small_loci import assert_agree

import finelocus as fl
from finelocus.io.trait_correlation import read_trait_correlation
from finelocus.results.joint import AncestryFit

NAMES = "../=a b", "b"


def inputs(folder, change=lambda frame: frame):
    """Two studies with one causal variant in common. Returns the start of a command."""
    base(seed=1).table.write_csv(folder / "a.tsv", separator="\t")
    change(base(seed=2).table.with_columns(base(seed=1).variants)).write_csv(folder / "b.tsv", separator="\t")
    np.save(folder / "ld.npy", base().ld)
    return "joint", folder / "a.tsv", folder / "b.tsv", "--ld", folder / "ld.npy", "--in-sample"


def loci(folder):
    return [fl.read_locus(folder / name, folder / "ld.npy", in_sample=True) for name in ("a.tsv", "b.tsv")]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("joint")
    run(*inputs(folder), "--name", NAMES[0], "--name", NAMES[1], "--out", folder / "out")
    return folder


def test_the_folder_holds_what_python_gives(fitted):
    direct, loaded = fl.finemap_traits(loci(fitted), names=NAMES), fl.load(fitted / "out")
    assert loaded.names == NAMES
    assert loaded.shared_probability[0, 1] > 0.9
    assert loaded.sharing_table().equals(direct.sharing_table())
    assert loaded.sharing_sensitivity().equals(direct.sharing_sensitivity())
    assert loaded.warnings == direct.warnings
    pips = np.concatenate([fit.pip for fit in direct.fits])
    np.testing.assert_array_equal(np.concatenate([fit.pip for fit in loaded.fits]), pips)
    np.testing.assert_allclose(table(fitted / "out/study_variants.tsv")["pip"], pips)
    assert {"report.html", "sharing.tsv", "acting.tsv", "study2.npz"} < set(summary(fitted / "out")["files"])


def test_reprior_changes_every_study(fitted, tmp_path):
    run("reprior", fitted / "out", "--count-prior", "poisson:0.2", "--out", tmp_path, "--no-report")
    direct = fl.finemap_traits(loci(fitted), count_prior="poisson:0.2")
    assert_agree(fl.load(tmp_path).fits[1], direct.fits[1])
    assert fl.load(tmp_path).fits[1].settings.count_prior == direct.fits[1].settings.count_prior
    with pytest.raises(fl.InputError, match="part of a joint fit"):
        fl.load(tmp_path).fits[0].with_count_prior("poisson:2")


def test_a_damaged_study_is_refused(fitted, tmp_path):
    shutil.copytree(fitted / "out", tmp_path / "copy")
    shutil.copy(tmp_path / "copy/study1.npz", tmp_path / "copy/study2.npz")
    with pytest.raises(fl.InputError, match=r"study2\.npz is not the file"):
        fl.load(tmp_path / "copy")


def test_ancestries_of_unequal_size_load_and_refit_until_an_input_changes(tmp_path):
    inputs(tmp_path, lambda frame: frame.with_columns(n=5000))
    fit = fl.finemap_ancestries(loci(tmp_path))
    fit.save(tmp_path / "out", report=False, sensitivity=False)
    loaded = fl.load(tmp_path / "out")
    assert isinstance(loaded, AncestryFit)
    np.testing.assert_array_equal(loaded.acting_probability, fit.acting_probability)
    np.testing.assert_allclose(loaded.with_count_prior("poisson:3").pip, fit.with_count_prior("poisson:3").pip)
    inputs(tmp_path)
    assert "b.tsv" in refusal("reprior", tmp_path / "out", "--count-prior", "fixed:12", "--out", tmp_path / "new")


def test_in_sample_is_given_for_all_studies_or_for_each(tmp_path):
    _, a, b, *ld, _ = inputs(tmp_path)
    options = *ld, "--no-report", "--out", tmp_path / "out"
    run("joint", "--in-sample", a, b, *options)
    assert [fit.provenance["ld"]["in_sample"] for fit in fl.load(tmp_path / "out").fits] == [True, True]
    run("joint", a, b, "--in-sample", "no", "--in-sample", "yes", "--reference-size", 5000, *options)
    origins = [fit.provenance["ld"] for fit in fl.load(tmp_path / "out").fits]
    assert [(own["in_sample"], own["reference_size"]) for own in origins] == [(False, 5000), (True, None)]


def test_another_analysis_is_replaced_only_on_request(fitted, tmp_path):
    _, a, b, *ld = inputs(tmp_path)
    out, other = tmp_path / "out", tmp_path / "other"
    run("fit", a, *ld, "--no-report", "--out", out)
    run("fit", a, *ld, "--no-report", "--out", out, "--count-prior", "poisson:2")
    run("fit", b, *ld, "--no-report", "--out", other)
    before = summary(out)
    assert "--overwrite" in refusal("fit", b, *ld, "--out", out)
    assert "--overwrite" in refusal("reprior", other, "--count-prior", "poisson:2", "--out", out)
    assert summary(out) == before
    run("reprior", other, "--count-prior", "poisson:2", "--no-report", "--out", out, "--overwrite")
    (out / "signals.tsv").write_text("my notes")
    assert "signals.tsv" in refusal("fit", b, *ld, "--out", out)
    assert "--overwrite" in refusal("joint", b, a, *ld, "--out", shutil.copytree(fitted / "out", tmp_path / "joint"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--n", 9, "--n", 9, "--n", 9), "--n is given 3 times for 2"),
        (("--name", "a"), "--name 2 times"),
        (("--presence", 0.5), "--ancestries"),
        (("--ancestries", "--sharing", 0.5), "for traits"),
        (("--sharing", 2), "between 0 and 1"),
        (("--trait-correlation", "absent.tsv"), "absent.tsv"),
        (("--tau", "estimate"), "number for --tau"),
    ],
)
def test_bad_options(tmp_path, words, cause):
    assert cause in refusal(*inputs(tmp_path), *words, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("prefix", "cause"), [("", "different genome builds"), ("x", "shares no usable variant")])
def test_studies_that_do_not_line_up(tmp_path, prefix, cause):
    moved = {"position": pl.col("position") + 5_000_001, "variant_id": prefix + pl.col("variant_id")}
    assert cause in refusal(*inputs(tmp_path, lambda frame: frame.with_columns(**moved)), "--out", tmp_path / "out")


@pytest.mark.parametrize(
    "text",
    [
        "1 .2 .3\n.2 1 .4\n.3 .4 1\n",
        "c,a,b\n1,.3,.4\n.3,1,.2\n.4,.2,1\n",
        '"","c","a","b"\n"c",1,.3,.4\n"a",.3,1,.2\n"b",.4,.2,1\n',
        '"c" "a" "b"\n"c" 1 .3 .4\n"a" .3 1 .2\n"b" .4 .2 1\n',
    ],
)
def test_a_matrix_of_correlations_is_read_by_its_labels(tmp_path, text):
    (tmp_path / "r.txt").write_text(text)
    assert read_trait_correlation(tmp_path / "r.txt", "abc").tolist() == [[1, 0.2, 0.3], [0.2, 1, 0.4], [0.3, 0.4, 1]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a b\na 1 .2\nb .2 1\n", "3 fields"), ("1 x\n.2 1\n", "square matrix"), ("a c\n1 .2\n.2 1\n", "called b")],
)
def test_an_unclear_matrix_of_correlations_is_refused(tmp_path, text, cause):
    (tmp_path / "r.txt").write_text(text)
    with pytest.raises(fl.InputError, match=cause):
        read_trait_correlation(tmp_path / "r.txt", "ab")


@needs_shared
def test_sushie_gives_its_two_causal_variants(tmp_path):
    words = []
    for name, n in (("EUR", 489), ("AFR", 639), ("EAS", 481)):
        words += [SHARED / f"loci/sushie_3anc/{name}.gwas", "--ld", SHARED / f"loci/sushie_3anc/{name}.bed", "--n", n]
    run("joint", *words, "--ancestries", "--out", tmp_path, "--no-report")
    sets = [set(members.split(",")) for members in table(tmp_path / "credible_sets.tsv")["members"]]
    assert sorted(sorted(own & {"rs1886340", "rs10914958"}) for own in sets) == [["rs10914958"], ["rs1886340"]]


@needs_shared
def test_the_three_traits_of_smim1_share_rs1175550(tmp_path):
    folder = SHARED / "loci/SMIM1_rbc_interval"
    traits = [folder / f"{name}.tsv" for name in ("ML4", "ML12", "ML14")]
    run("joint", *traits, "--ld", folder / "ld.txt.gz", "--n", 18_310, "--out", tmp_path, "--no-report")
    pairs = table(tmp_path / "sharing.tsv").filter(pl.col("lead").str.ends_with("rs1175550"))
    assert len(pairs) == 3
    assert pairs["shared_probability"].min() > 0.9
