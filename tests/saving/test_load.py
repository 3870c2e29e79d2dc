import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import finelocus as fl
from finelocus.io.output import read_table
from finelocus.saving import from_arrays, from_bytes, to_arrays, to_bytes
from finelocus.saving.simulated import save_study

FORMAT_1 = Path(__file__).parent / "format_1"
DOCS = Path(__file__).parents[2] / "docs" / "outputs.md"


def small_fit(n_causal=2, **options):
    return fl.finemap(fl.simulate_study(4000, 12, n_causal, heritability=0.1, seed=0).locus(), **options)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def described(signal):
    return [*{**vars(signal), "credible_set": repr(signal.credible_set), "best_set": None}.values()]


def assert_same(loaded, fit):
    for name in ("pip", "pip_mcse", "count_prior", "count_posterior", "log_evidence"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(fit, name))
    for name in ("configurations", "warnings", "converged", "ld_check", "effect_prior"):
        assert getattr(loaded, name) == getattr(fit, name)
    assert [s.members.tolist() for s in loaded.credible_sets] == [s.members.tolist() for s in fit.credible_sets]
    assert [*map(described, loaded.signals)] == [*map(described, fit.signals)]
    assert loaded.variants.equals(fit.variants)


@pytest.fixture
def from_files(tmp_path):
    """A fit that allows at most one causal variant, saved in ``out``, with its inputs in ``input``."""
    save_study(fl.simulate_study(1500, 40, 2, seed=1), tmp_path / "input")
    locus = fl.read_locus(tmp_path / "input/sumstats.tsv", tmp_path / "input/genotypes.bed", in_sample=True)
    fit = fl.finemap(locus, count_prior=[0.5, 0.5])
    fit.save(tmp_path / "out", report=False)
    return fit


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"engine": fl.Enumerate(), "count_prior": [0.5, 0, 0.5], "effect_prior": fl.Normal(0.2), "coverage": 0.8},
        {"engine": fl.MCMC(chains=2, max_sweeps=2, target_mcse=1e-5), "weights": np.arange(12.0), "seed": 3},
        {"count_prior": "fixed:0"},
    ],
)
def test_a_loaded_fit_is_the_saved_one(tmp_path, options):
    fit = small_fit(**options)
    fit.save(tmp_path / "a", report=False)
    assert_same(fl.load(tmp_path / "a"), fit)
    assert_same(from_bytes(to_bytes(fit)), fit)
    fl.load(tmp_path / "a").save(tmp_path / "b", report=False)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_odd_ids_dropped_variants_and_flags_survive(tmp_path):
    ld = (-0.95) ** np.abs(np.subtract.outer(np.arange(40), np.arange(40)))
    z = 9 * ld[0]
    z[3], z[30] = -z[3], np.nan
    ids = ["=cmd|x", "NA", 'a"\t\nb', "@flipped", *map(str, range(36))]
    for variants in (pl.DataFrame({"variant_id": ids, "gene": "-x"}), None):
        fit = fl.finemap(fl.Locus(z, ld=ld, n=50_000, reference_size=5000, variants=variants))
        fit.save(tmp_path, report=False)
        assert_same(fl.load(tmp_path), fit)
        flagged = read_table(tmp_path / "ld_check.tsv")
        assert flagged.select("variant_id", "kind").rows() == [("3" if variants is None else "@flipped", "flipped")]


def test_a_finemap_prior_keeps_its_warning(tmp_path):
    (tmp_path / "prior.k").write_text("0.6 0.4")
    with warnings.catch_warnings(action="ignore"):
        small_fit(count_prior=str(tmp_path / "prior.k")).save(tmp_path, report=False)
    assert any("assumes a signal" in warning for warning in fl.load(tmp_path).warnings)


def test_one_seed_gives_the_same_bytes(tmp_path):
    for name in "ab":
        small_fit().save(tmp_path / name)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_files_and_columns_do_not_depend_on_the_result(tmp_path):
    small_fit().save(tmp_path / "found")
    small_fit(0).save(tmp_path / "null", sensitivity=False)
    assert contents(tmp_path / "found").keys() == contents(tmp_path / "null").keys()
    assert read_table(tmp_path / "null/credible_sets.tsv").is_empty()
    for path in (tmp_path / "found").glob("*.tsv"):
        assert read_table(path).columns == read_table(tmp_path / "null" / path.name).columns


def test_the_manual_describes_every_file_and_column(tmp_path, from_files):
    out = tmp_path / "out"
    names = {*contents(out), *json.loads((out / "summary.json").read_text())}
    names |= {column for path in out.glob("*.tsv") for column in read_table(path).columns}
    manual = DOCS.read_text(encoding="utf-8")
    assert [name for name in sorted(names) if f"`{name}`" not in manual] == []


def test_a_loaded_fit_samples_more_from_its_inputs(tmp_path, from_files):
    assert_same(fl.load(tmp_path / "out").with_count_prior("poisson:2"), from_files.with_count_prior("poisson:2"))


@pytest.mark.parametrize(("harm", "message"), [(Path.unlink, "is gone"), (lambda p: p.write_text("z"), "has changed")])
def test_without_its_inputs_a_fit_reweights_but_does_not_guess(tmp_path, from_files, harm, message):
    harm(tmp_path / "input/sumstats.tsv")
    loaded = fl.load(tmp_path / "out")
    with pytest.raises(fl.InputError, match=f"sumstats.tsv.*{message}"):
        loaded.with_count_prior("poisson:2")
    for name, table in from_files.sensitivity().to_tables().items():
        assert loaded.sensitivity().to_tables()[name].equals(table)
    loaded.with_count_prior([0.9, 0.1]).save(tmp_path / "again")
    assert_same(fl.load(tmp_path / "again"), from_files.with_count_prior([0.9, 0.1]))
    assert "0.9,0.1" in fl.load(tmp_path / "again").sensitivity().priors.filter(prior="as fitted")["count_prior"]


def test_an_input_is_not_overwritten(tmp_path, from_files):
    locus = fl.read_locus(tmp_path / "out/variants.tsv", tmp_path / "input/genotypes.bed")
    with pytest.raises(fl.InputError, match="is an input"):
        fl.finemap(locus).save(tmp_path / "out")


def test_format_1_still_opens():
    fit = fl.load(FORMAT_1)
    saved = read_table(FORMAT_1 / "variants.tsv", {"pip": "Float64"})
    np.testing.assert_allclose(fit.variants["pip"], saved["pip"], atol=1e-12)
    assert [saved["variant_id"][s.lead] for s in fit.credible_sets] == [*read_table(FORMAT_1 / "signals.tsv")["lead"]]
    assert fit.sensitivity().signals["verdict"].to_list() == ["robust", "robust"]
    assert len(fit.configurations[0].members) == 2
    assert fit.with_count_prior("poisson:0.5").count_posterior[2] > fit.count_posterior[2]


def halve(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def editing(**changes):
    return lambda path: path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("name", "harm", "message"),
    [
        ("", shutil.rmtree, "Give a folder of results"),
        ("summary.json", halve, "damaged"),
        ("summary.json", lambda path: path.write_text("[]"), "damaged"),
        ("summary.json", editing(settings={}), "damaged"),
        ("summary.json", editing(format_version=99), "Upgrade finelocus"),
        ("summary.json", editing(kind="scan"), "holds a scan"),
        ("fit.npz", Path.unlink, "fit.npz: No such file"),
        ("fit.npz", halve, "fit.npz is not the file that was saved"),
        ("counts.tsv", halve, "counts.tsv is not the file that was saved"),
    ],
)
def test_a_bad_folder_gets_one_message(tmp_path, name, harm, message):
    harm(shutil.copytree(FORMAT_1, tmp_path / "out") / name)
    with pytest.raises(fl.InputError, match=message):
        fl.load(tmp_path / "out")


def test_damaged_bytes_get_one_message():
    with pytest.raises(fl.InputError, match="locus 7 is damaged"):
        from_bytes(to_bytes(small_fit())[:-30], "locus 7")


@pytest.mark.parametrize("kind", ["traits", "ancestries"])
def test_joint_fits_of_format_1_open_whole(tmp_path, kind):
    folder = FORMAT_1.with_name(f"format_1_{kind}")
    loaded = fl.load(folder)
    assert type(loaded) is (fl.JointFit if kind == "traits" else fl.AncestryFit)
    loaded.save(tmp_path)
    for path in folder.glob("*.tsv"):
        before, after = (pl.read_csv(own / path.name, separator="\t", null_values="NA") for own in (folder, tmp_path))
        # A signal that held two variants in a draw now counts as one of them.
        assert_frame_equal(after[before.columns], before, abs_tol=0.01 if path.stem == "acting" else 1e-9)
    joint = getattr(fl.load(tmp_path), "joint", None) or fl.load(tmp_path)
    assert joint.combined.is_combined
    assert [(fit.is_part, fit.study_names) for fit in joint.fits] == [(True, joint.names)] * 2
    with pytest.raises(fl.InputError, match="inputs are needed"):
        joint.with_count_prior([0.5, 0.5])


def test_a_joint_fit_survives_as_arrays():
    joint = fl.load(FORMAT_1.with_name("format_1_traits"))
    again = from_arrays(to_arrays(joint), inputs=[fit.inputs for fit in (joint.combined, *joint.fits)])
    assert again.sharing_table().equals(joint.sharing_table())
    assert_same(again.fits[1], joint.fits[1])
