import numpy as np
import polars as pl
import pytest

from finelocus import InputError, read_locus

META = pl.DataFrame({"SNP": ["rs1", "rs2"], "N": [10, 5], "P": 0.01, "P(R)": 0.02, "OR": 1.1, "OR(R)": 1.1})


@pytest.mark.parametrize(("table", "cause"), [(META, "no sample size"), (META.drop("P(R)"), "number of studies")])
def test_a_count_of_studies_gives_only_relative_sizes(table, cause):
    with pytest.raises(InputError, match=cause):
        read_locus(table, np.eye(2))
    locus = read_locus(table, np.eye(2), n=8000)
    assert locus.variants["n"].to_list() == [8000, 4000]
    assert locus.binary
