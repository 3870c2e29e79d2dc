import numpy as np
import polars as pl
import pytest

from finelocus import InputError
from finelocus.io.people import listed_people
from finelocus.io.phenotypes import read_people_table

PEOPLE = pl.Series([f"p{i}" for i in range(100)])
BMI = np.random.default_rng(0).normal(26, 2, 100).round(1)


def table(folder, values, ids=PEOPLE, people=PEOPLE):
    (folder / "x.tsv").write_text("IID\tx\n" + "".join(f"{i}\t{v}\n" for i, v in zip(ids, values, strict=True)))
    return read_people_table(folder / "x.tsv", people, "panel")


@pytest.mark.parametrize("code", [-9, -99, -999, -999.0, 999, -8888, 99999, "?", "-"])
@pytest.mark.parametrize("others", [BMI, BMI - 26, BMI > 26])
def test_codes_for_a_missing_value(tmp_path, code, others):
    values = others.astype(float).astype(object)
    values[[3, 50]] = code
    expected = np.where(np.isin(np.arange(100), [3, 50]), np.nan, others)
    np.testing.assert_array_equal(table(tmp_path, values).trait("x"), expected)
    np.testing.assert_array_equal(table(tmp_path, values).design(["x"])[:, 0], expected)


@pytest.mark.parametrize(
    "values", [np.arange(100) // 2 + 50, np.append(np.arange(40, 89).repeat(2), [88, 99]), BMI * 38]
)
def test_a_code_among_its_like_is_a_value(tmp_path, values):
    read = table(tmp_path, values)
    np.testing.assert_array_equal(read.trait("x"), values)
    assert read.warnings == []


def test_other_values_far_out_are_named(tmp_path):
    read = table(tmp_path, np.append(BMI[:99], -1000))
    assert read.trait("x")[99] == -1000
    assert "outliers (1, such as -1000)" in read.warnings[0]


def test_decimal_commas(tmp_path):
    np.testing.assert_array_equal(table(tmp_path, [str(v).replace(".", ",") for v in BMI]).design(["x"])[:, 0], BMI)
    with pytest.raises(InputError, match="decimals or thousands"):
        table(tmp_path, [f"{1000 + i % 9:,}" for i in range(100)]).design(["x"])


@pytest.mark.parametrize("stray", ["unknown", ">30", "26,3", "26.3 kg"])
def test_a_stray_cell_does_not_make_numbers_categories(tmp_path, stray):
    with pytest.raises(InputError, match=stray):
        table(tmp_path, [stray, *BMI.round()[1:]]).design(["x"])


def test_few_people_matched(tmp_path):
    ids = [f"x{i}" for i in range(60)] + PEOPLE[60:].to_list()
    assert "60 of the 100" in table(tmp_path, BMI, ids).warnings[0]
    assert "60 of the 100" in listed_people(ids, PEOPLE, "panel")[2][0]
    assert table(tmp_path, BMI[:30], PEOPLE[:30]).warnings == table(tmp_path, BMI, people=PEOPLE[:30]).warnings == []


@pytest.mark.parametrize(("own", "written"), [("{:04}", "{}"), ("{}", "{}.0"), ("HG-{}", "HG.{}"), ("HG{}", "hg{}")])
def test_ids_as_r_and_spreadsheets_change_them(tmp_path, own, written):
    people, ids = (pl.Series([form.format(i) for i in range(100)]) for form in (own, written))
    np.testing.assert_array_equal(table(tmp_path, BMI[::-1], ids[::-1], people).trait("x"), BMI)


def test_spellings_of_one_category(tmp_path):
    design = table(tmp_path, ["Zürich", "Bern", "zu\u0308rich.", "ＢＥＲＮ"] * 25).design(["x"])
    np.testing.assert_array_equal(design.T, [[1, 0] * 50])
