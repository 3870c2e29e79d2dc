import polars as pl
import pytest

from finelocus import InputError
from finelocus.io.region import Region, normalise_chromosome, normalised_chromosome

SPELLINGS = {
    "chr1": "1",
    "01": "1",
    "10": "10",
    "20.0": "20",
    "0": "0",
    "23": "X",
    "chrx": "X",
    "PAR1": "X",
    "chrM": "MT",
}


def test_chromosome_spellings():
    assert {name: normalise_chromosome(name) for name in SPELLINGS} == SPELLINGS
    twin = pl.DataFrame({"name": list(SPELLINGS)}).select(normalised_chromosome(pl.col("name")))
    assert twin["name"].to_list() == list(SPELLINGS.values())


def test_region_round_trip():
    region = Region.parse("chr19:44,900,000-45,900,000")
    assert region == Region("19", 44_900_000, 45_900_000) == Region.parse(str(region))


@pytest.mark.parametrize("text", ["19", "19:5", "19:9-3", "19:a-b", ""])
def test_bad_region_shows_the_form(text):
    with pytest.raises(InputError, match="19:44900000-45900000"):
        Region.parse(text)
