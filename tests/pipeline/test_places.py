import pytest

from finelocus import InputError
from finelocus.io.region import Region
from finelocus.pipeline.places import read_cis_windows, read_regions


def test_a_header_says_which_column_is_which(tmp_path):
    (path := tmp_path / "loci.csv").write_text("Locus;End;Chr;Start\nAPOE;45900000;chr19;44900000\n")
    assert read_regions(str(path)) == [(Region("19", 44_900_001, 45_900_000), "APOE")]
    path.write_text("Gene ID;CHR;TSS\nA;1;5000\nB;1;1.234.567\n")
    assert read_cis_windows(str(path), 1000) == {"A": Region("1", 4000, 6000), "B": Region("1", 1_233_567, 1_235_567)}


@pytest.mark.parametrize(("start", "cause"), [("4.49E+07", "has rounded"), ("44.900", "thousands separator")])
def test_a_position_that_may_be_wrong_is_refused(tmp_path, start, cause):
    (path := tmp_path / "loci.bed").write_text(f"chr1\t100\t900\nchr19\t{start}\t45900000\n")
    with pytest.raises(InputError, match=cause):
        read_regions(str(path))
