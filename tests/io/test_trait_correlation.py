import pytest

from finelocus import InputError
from finelocus.io.trait_correlation import read_trait_correlation


def test_columns_are_matched_to_rows_by_label(tmp_path):
    path = tmp_path / "r.csv"
    path.write_text("trait,C,A,B\na,0.2,1,0.1\nb,0.3,0.1,1\nc,1,0.2,0.3\nTotal,1.5,1.3,1.4\n")
    assert read_trait_correlation(path, ["c", "b"]).tolist() == [[1, 0.3], [0.3, 1]]
    path.write_text("trait,a,b\na,1,(0.1)\nb,0.1,1\n")
    with pytest.raises(InputError, match=r"holds '\(0.1\)'"):
        read_trait_correlation(path, ["a", "b"])
