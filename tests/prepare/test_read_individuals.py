import json

import numpy as np
import pandas as pd
import pytest
from base_fixture import base, locus_ld, write_bed

from finelocus import InputError, Locus
from finelocus.prepare.individuals import read_individuals
from finelocus.prepare.read import reread

CALLS = base().calls(80)[:, :10]
RNG = np.random.default_rng(3)
PEOPLE = pd.DataFrame(
    {"y": CALLS[:, 4] + RNG.normal(size=80), "age": RNG.normal(size=80), "site": RNG.choice(["a", "b", "c"], 80)},
    pd.Index([f"p{i}" for i in range(80)], name="IID"),
)
SHUFFLED = PEOPLE.sample(frac=1, random_state=0)


@pytest.fixture
def bed(tmp_path):
    return write_bed(tmp_path / "x.bed", base().variants.head(10), CALLS)


def assert_least_squares(locus, covariates=(), rows=slice(None), trait=PEOPLE["y"]):
    design = pd.get_dummies(PEOPLE[list(covariates)].assign(one=1), drop_first=True).to_numpy(float)[rows]
    calls, y = CALLS[rows], trait.to_numpy()[rows]
    for variant in range(10):
        x = np.column_stack([calls[:, variant], design])
        beta, squares, *_ = np.linalg.lstsq(x, y)
        se = np.sqrt(squares[0] / (len(y) - x.shape[1]) * np.linalg.inv(x.T @ x)[0, 0])
        np.testing.assert_allclose([locus.beta[variant], locus.se[variant]], [beta[0], se])
    residuals = calls - design @ np.linalg.lstsq(design, calls)[0]
    np.testing.assert_allclose(locus_ld(locus), np.corrcoef(residuals.T), atol=1e-5)
    np.testing.assert_allclose(locus.column("frequency"), calls.mean(axis=0) / 2)


WRITERS = {
    "ids and a header": lambda table, path: table.to_csv(path),
    "no header": lambda table, path: table.to_csv(path, sep="\t", header=False),
    "PLINK": lambda table, path: table.set_index([["0"] * 80, table.index]).to_csv(
        path, sep=" ", index_label=["FID", "IID"]
    ),
    "FID equal to IID": lambda table, path: table.set_index([table.index] * 2).to_csv(path, sep=" ", header=False),
    "categories in either case": lambda table, path: table.apply(
        lambda column: column.where(np.arange(80) % 2 == 0, column.str.upper()) if column.name == "site" else column
    ).to_csv(path),
    "ids last": lambda table, path: table.assign(IID=table.index).to_csv(path, index=False),
    "trailing separator": lambda table, path: table.to_csv(path, lineterminator=",\n"),
    "people in columns": lambda table, path: table.T.to_csv(path, sep="\t", index_label="id"),
    "spreadsheet": lambda table, path: table.to_csv(
        path, sep=";", decimal=",", lineterminator="\r\n", encoding="utf-8-sig"
    ),
}


@pytest.mark.parametrize("layout", WRITERS)
def test_layouts_agree_with_least_squares(bed, tmp_path, layout):
    WRITERS[layout](SHUFFLED[["y"]], tmp_path / "y.txt")
    WRITERS[layout](SHUFFLED[::-1][["age", "site"]], tmp_path / "c.txt")
    locus = read_individuals(bed, tmp_path / "y.txt", tmp_path / "c.txt")
    assert_least_squares(locus, ["age", "site"])
    assert locus.in_sample
    np.testing.assert_array_equal(reread(json.loads(json.dumps(locus.provenance))).z, locus.z)


def test_one_table_holds_trait_and_covariates(bed):
    assert_least_squares(read_individuals(bed, SHUFFLED, trait="Y", covariate_names=["age"]), ["age"])
    assert_least_squares(read_individuals(bed, SHUFFLED, SHUFFLED, trait="y"), ["age", "site"])


def test_absent_and_missing_people_are_left_out(bed):
    table = PEOPLE.copy()
    table.loc["p1", "y"], table.loc["p2", "y"], table.loc["p3", "age"] = np.nan, -9, np.nan
    locus = read_individuals(bed, table[1:], trait="y", covariate_names="age")
    assert_least_squares(locus, ["age"], slice(4, None))
    assert len(locus.warnings) == 2


def test_plink_codes_a_missing_case_status_as_zero(bed):
    status = (1 + (PEOPLE["y"] > 0.5)).mask(PEOPLE.index == "p0", 0)
    assert_least_squares(read_individuals(bed, status.to_frame()), rows=slice(1, None), trait=status)


def test_a_sample_map(bed):
    names = pd.DataFrame({"sex": "f", "sample": "s_" + PEOPLE.index, "person": PEOPLE.index})
    expression = SHUFFLED[["age", "y"]].rename(index=lambda name: f"s_{name}").T
    assert_least_squares(read_individuals(bed, expression, PEOPLE[["age"]], trait="y", sample_map=names), ["age"])
    with pytest.raises(InputError, match=r"shares no person.*--sample-map"):
        read_individuals(bed, expression, trait="y")


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (PEOPLE, {}, r"3 columns of values \(y, age, site\)"),
        (PEOPLE, {"trait": "height"}, "no 'height'"),
        (PEOPLE, {"trait": "site"}, "site holds"),
        (pd.concat([PEOPLE, PEOPLE[:1]]), {"trait": "y"}, "p0 more than once"),
        (PEOPLE[:2], {"trait": "y"}, "Only 2 people"),
        (PEOPLE, {"trait": "y", "region": "2:1-5"}, "no variant in 2:1-5"),
    ],
)
def test_bad_input(bed, table, options, message):
    with pytest.raises(InputError, match=message):
        read_individuals(bed, table, **options)


def test_a_person_who_stands_out_after_the_covariates_is_pulled_in(bed):
    people = PEOPLE.assign(y=PEOPLE["y"] + 30 * PEOPLE["age"])
    clean = read_individuals(bed, people, trait="y", covariate_names=["age"])
    assert_least_squares(clean, ["age"], trait=people["y"])
    people.loc["p7", "y"] += 25
    locus = read_individuals(bed, people, trait="y", covariate_names=["age"])
    assert (clean.warnings, [warning.kind for warning in locus.warnings]) == ([], ["outliers"])
    assert "1 extreme value was pulled in" in locus.warnings[0]
    # Of 80 people, one at 5 standard deviations holds 25/80 of the variance. Left alone, it would treble the errors.
    assert np.median(locus.se / clean.se) == pytest.approx((80 / 55) ** 0.5, rel=0.05)
    direct = Locus.from_individuals(CALLS, people["y"].to_numpy(), people[["age"]].to_numpy())
    np.testing.assert_allclose(direct.z, locus.z)
