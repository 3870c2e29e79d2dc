import gzip
import zipfile
from itertools import product
from unittest.mock import Mock

import pytest
import xopen

from finelocus import InputError
from finelocus.io.text import files, find_separator, read_table

CLEAN = "id\tallele\tbeta\nrs1\tA\t0.5\nrs2\tC\t-1e-3\nrs3\tG\tNA\n"
ROWS = [("rs1", "A", "0.5"), ("rs2", "C", "-1e-3"), ("rs3", "G", "NA")]
SAVED_AS = {
    "commas": CLEAN.replace("\t", ","),
    "commas and spaces": CLEAN.replace("\t", ", "),
    "semicolons and decimal commas": CLEAN.replace("\t", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(".", ","),
    "spaces": CLEAN.replace("\t", " "),
    "padded": "  " + CLEAN.replace("\t", "   ").replace("\n", " \n  "),
    "tabs mixed with spaces": CLEAN.replace("\t0", " 0").replace("\tC", "  C"),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n\t\t\n"),
    "no last newline": CLEAN.rstrip(),
    "title": "Height in Europeans\n\n" + CLEAN,
    "title with a number": "Supplementary Table 2\n" + CLEAN.replace("\t", " "),
    "title padded by a spreadsheet": "Table 1,,\n,,\n" + CLEAN.replace("\t", ","),
    "title with commas": "Height, Europeans, 2020\n" + CLEAN.replace("\t", ","),
    "units": CLEAN.replace("beta\n", "beta\n-\t-\tcm\n"),
    "comments": "# a comment\n" * 100 + CLEAN + "# the end\n",
    "commented header": "# " + CLEAN.replace("\t", " "),
    "totals": CLEAN + "Total\t\t0.499\n\nAverage\t\t0.25\n",
    "quotes": "".join('"' + line.replace("\t", '","') + '"\n' for line in CLEAN.splitlines()),
}


def write(tmp_path, content):
    path = tmp_path / "table.txt"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("block_bytes", [7, 1 << 20])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_of_saving_gives_the_same_table(tmp_path, monkeypatch, way, pack, block_bytes):
    monkeypatch.setattr(files, "BLOCK_BYTES", block_bytes)
    table = read_table(write(tmp_path, pack(SAVED_AS[way].encode())))
    assert table.columns == ["id", "allele", "beta"]
    assert table.rows() == ROWS


def test_a_trait_may_be_called_total(tmp_path):
    assert len(read_table(write(tmp_path, "trait z\nldl 1\ntotal 2\ntotal 3\n"))) == 3
    assert len(read_table(write(tmp_path, "trait ldl total\nldl 1 0.5\ntotal 0.5 1\n"))) == 2


def test_no_header(tmp_path):
    table = read_table(write(tmp_path, CLEAN.split("\n", 1)[1]))
    assert (table.columns, table.rows()) == (["column_1", "column_2", "column_3"], ROWS)
    assert read_table(write(tmp_path, "a\nb\n"), header=False)["column_1"].to_list() == ["a", "b"]


def test_empty_and_quoted_fields_keep_their_places(tmp_path):
    assert read_table(write(tmp_path, "a b c\n1 2 3\n4  6\n7 8 9\n")).row(1) == ("4", None, "6")
    assert read_table(write(tmp_path, 'a,b,c\n1,"x,y",3\n4,z,6\n')).row(0) == ("1", "x,y", "3")
    assert read_table(write(tmp_path, 'a\tb\tc\n1\t5" end\t3\n4\tz\t6\n')).row(0) == ("1", '5" end', "3")


def test_row_names_from_r(tmp_path):
    table = read_table(write(tmp_path, '"id" "z"\n"1" "rs1" 0.5\n"2" "rs2" 2\n'))
    assert table.select("id", "z").rows() == [("rs1", "0.5"), ("rs2", "2")]


@pytest.mark.parametrize("row", ["rs9\t1\n", "rs9\tA\t1\t2\n"])
@pytest.mark.parametrize("before", [0, 500])
def test_ragged_row_is_named_by_line(tmp_path, monkeypatch, row, before):
    monkeypatch.setattr(files, "BLOCK_BYTES", 1000)
    path = write(tmp_path, "Title\n\nid\tallele\tbeta\n" + "rs4\tA\t1\n" * before + row + "rs5\tA\t1\n" * 3)
    with pytest.raises(InputError, match=rf"table.txt, line {before + 4}:"):
        read_table(path)


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zst"])
def test_compression_is_known_by_content_and_truncation_is_refused(tmp_path, ending):
    with xopen.xopen(tmp_path / f"table.{ending}", "wt", threads=0) as file:
        file.write(CLEAN)
    packed = (tmp_path / f"table.{ending}").read_bytes()
    assert read_table(tmp_path / f"table.{ending}").rows() == ROWS
    assert read_table(write(tmp_path, packed)).rows() == ROWS
    assert read_table(write(tmp_path, CLEAN).rename(tmp_path / f"unpacked.{ending}")).rows() == ROWS
    with pytest.raises(InputError, match=r"table.txt is truncated"):
        read_table(write(tmp_path, packed[:-12]))


@pytest.mark.parametrize("error", [MemoryError(), ValueError("Allocation error : not enough memory")])
def test_lack_of_memory_is_not_blamed_on_the_file(tmp_path, monkeypatch, error):
    monkeypatch.setattr(xopen, "xopen", Mock(side_effect=error))
    with pytest.raises(MemoryError, match=r"table.txt"):
        read_table(write(tmp_path, CLEAN))


@pytest.mark.parametrize("name", ["table.xlsx", "table.csv"])
def test_excel_is_named(tmp_path, name):
    with zipfile.ZipFile(tmp_path / name, "w") as book:
        book.writestr("xl/workbook.xml", "<workbook/>")
    with pytest.raises(InputError, match="Excel"):
        read_table(tmp_path / name)


@pytest.mark.parametrize(("separator", "point"), [*product("\t; ", ".,"), (",", "."), (", ", ".")])
@pytest.mark.parametrize("widths", [(4, 4, 4, 4), (1, 2, 3, 4), (4, 3, 2, 1)])
def test_separator_of_a_matrix(separator, point, widths):
    assert find_separator([separator.join([f"0{point}5"] * width) for width in widths]) == separator[0]


def test_bgzip_cut_between_blocks(tmp_path):
    packed = tmp_path / "table.gz"
    pytest.importorskip("pysam").tabix_compress(str(write(tmp_path, CLEAN)), str(packed))
    assert read_table(packed).rows() == ROWS
    with pytest.raises(InputError, match="end-of-file marker"):
        read_table(write(tmp_path, packed.read_bytes()[:-28]))


@pytest.mark.parametrize(("content", "cause"), [(b"", "empty"), (CLEAN.encode("utf-16"), "not UTF-8")])
def test_not_a_table(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read_table(write(tmp_path, content))
