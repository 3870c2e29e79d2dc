import gzip
import struct

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from base_fixture import base

from finelocus import InputError
from finelocus.io.ld import open_ld

R = np.corrcoef(np.random.default_rng(0).standard_normal((6, 12)))
IDS = [f"rs{10 + i}" for i in range(6)]


def matrix_of(source, rows=slice(None)):
    panel = source.load(source.variants()[rows])
    return panel.ld.select(panel.index).rows.among(np.arange(len(panel.index)))


def text(separator=" ", rows=R, names=None, end="\n"):
    lines = [[f"{r:.6f}" for r in row] for row in rows]
    lines = lines if names is None else [[name, *line] for name, line in zip(names, lines, strict=True)]
    return "".join(separator.join(line) + end for line in lines)


LOWER, UPPER = [row[: i + 1] for i, row in enumerate(R)], [row[i:] for i, row in enumerate(R)]
FRAME = pd.DataFrame(R, IDS, IDS)
LAYOUTS = {
    "spaces": (text(), False),
    "tabs, one trailing": (text("\t", end="\t\n"), False),
    "padded": ("  " + text("   ", end=" \n  "), False),
    "commas and CRLF": (text(",", end="\r\n"), False),
    "comma and space": (text(", "), False),
    "semicolons and decimal commas": (text(";").replace(".", ","), False),
    "mark, title and empty rows": ("\ufeffTable 1\n\n" + text(end="\n\n"), False),
    "spreadsheet title": ("LD of the locus,,,,,\n,,,,,\n" + text(","), False),
    "no last newline": (text().rstrip(), False),
    "lower triangle": (text("\t", LOWER), False),
    "upper triangle": (text("\t", UPPER), False),
    "lower triangle in a sheet": (text(",", LOWER, end=",,,\n"), False),
    "upper triangle in a sheet": ("".join("," * i + text(",", [row]) for i, row in enumerate(UPPER)), False),
    "header": ("\t".join(IDS) + "\n" + text("\t"), True),
    "row names": (text(names=IDS), True),
    "named triangle": (text("\t", LOWER, IDS), True),
    "R's write.table": (" ".join(f'"{i}"' for i in IDS) + "\n" + text(names=[f'"{i}"' for i in IDS]), True),
    "R's numbering": ("V1 V2 V3 V4 V5 V6\n" + text(names="123456"), False),
    "pandas": (FRAME.to_csv(), True),
    "pandas with a corner": (FRAME.to_csv(sep="\t", index_label="SNP"), True),
    "pandas's numbering": (pd.DataFrame(R).to_csv(), False),
    "pandas's numbering, no index": (pd.DataFrame(R).to_csv(index=False), False),
    "columns in another order": (FRAME[IDS[::-1]].to_csv(), True),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_text_layouts(tmp_path, layout):
    content, named = LAYOUTS[layout]
    (path := tmp_path / "ld.txt").write_bytes(content.encode())
    source = open_ld(path)
    np.testing.assert_allclose(matrix_of(source), R, atol=1e-6)
    assert source.variants()["variant_id"].to_list() == (IDS if named else [None] * 6)


@pytest.mark.parametrize(("content", "size"), [("1\n", 1), ("1 0\n0 1\n", 2), ("1\n0 1\n", 2), ("a b\n1 0\n0 1\n", 2)])
def test_tiny_matrices(tmp_path, content, size):
    (path := tmp_path / "ld.txt").write_text(content)
    np.testing.assert_array_equal(matrix_of(open_ld(path)), np.eye(size))


@pytest.mark.parametrize(("separator", "mark"), [(" ", "nan"), ("\t", "NA"), (",", "")])
@pytest.mark.parametrize("row", [0, 2, 5])
@pytest.mark.parametrize("names", [None, IDS])
def test_missing_rows_stay_missing(tmp_path, separator, mark, row, names):
    holed = R.copy()
    holed[row] = holed[:, row] = np.nan
    header = separator.join(["", *names]) + "\n" if names else ""
    (path := tmp_path / "ld.txt").write_text(header + text(separator, holed, names).replace("nan", mark))
    source = open_ld(path)
    np.testing.assert_allclose(source.load(source.variants()).ld.matrix, holed, atol=1e-6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (text(rows=R[:4]), "4 rows of 6 values, so it is not square"),
        (text(rows=[*R[:2], R[2, :4], *R[3:]]), "line 3: 4 values where 6"),
        (text().replace(f"{R[3, 4]:.6f}", "oops"), "line 4: 'oops' is not a number"),
        ("some words\nmore words\n", "not a matrix of numbers"),
        ("0 " * 150_001, "over the limit of 150,000"),
    ],
    ids=range(6),
)
def test_bad_text(tmp_path, content, message):
    (path := tmp_path / "ld.txt").write_text(content)
    with pytest.raises(InputError, match=f"ld.txt.*{message}"):
        open_ld(path)


def write_bcor(path, width, matrix=R):
    records = b""
    for i, name in enumerate(IDS):
        record = struct.pack(
            f"<IH{len(name)}sIH2sI1sI1s", i, len(name), name.encode(), 50 + i, 2, b"01", 1, b"A", 1, b"G"
        )
        records += struct.pack("<I", len(record)) + record
    pairs = np.nan_to_num(matrix[np.triu_indices(6, 1)] + 1, nan=3.25)
    codes = np.rint(pairs * 2.0 ** (8 * width - 2)).astype(f"<u{width}").tobytes()
    start, code = 32 + len(records), {2: 0, 4: 1, 8: 2, 1: 3}[width]
    path.write_bytes(struct.pack("<7sQIIBQ", b"bcor1.1", start + len(codes), 777, 6, code, start) + records + codes)


def write_pairs(path, keep=lambda r: True, value="R"):
    rows = [f"1 {a} {IDS[a]} 1 {b} {IDS[b]} {R[a, b]}" for a in range(6) for b in range(a + 1, 6) if keep(R[a, b])]
    path.write_text("\n".join([f" CHR_A BP_A SNP_A CHR_B BP_B SNP_B {value}", *rows]))


HALVED = np.tril(R) - np.eye(6) / 2
WRITERS = {
    "ld.gz": lambda path: path.write_bytes(gzip.compress(text().encode())),
    "single.ld.bin": lambda path: R.astype("f4").tofile(path),
    "double.ld.bin": R.tofile,
    "triangle.ld.bin": lambda path: np.concatenate(LOWER).astype("f4").tofile(path),
    "ld.npy": lambda path: np.save(path, R),
    "dense.npz": lambda path: np.savez(path, r=R, ids=IDS),
    "halved.npz": lambda path: scipy.sparse.save_npz(path, scipy.sparse.coo_matrix(HALVED)),
    "symmetric.npz": lambda path: scipy.sparse.save_npz(path, scipy.sparse.csr_matrix(R)),
    "two.bcor": lambda path: write_bcor(path, 2),
    "four.bcor": lambda path: write_bcor(path, 4),
    "eight.bcor": lambda path: write_bcor(path, 8),
    "pairs.ld": write_pairs,
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats_give_any_rows(tmp_path, name):
    WRITERS[name](tmp_path / name)
    rows = [0, 2, 3, 5]
    np.testing.assert_allclose(matrix_of(open_ld(tmp_path / name), rows), R[np.ix_(rows, rows)], atol=4e-5)


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "pairs.ld"])
def test_truncated_files_are_named(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=f"{name} is truncated"):
        open_ld(path)


def test_bcor_gives_people_variants_and_missing_values(tmp_path):
    holed = R.copy()
    holed[1, 4] = holed[4, 1] = np.nan
    write_bcor(tmp_path / "x.bcor", 1, holed)
    source = open_ld(tmp_path / "x")
    assert source.n_people == 777
    assert source.variants().row(1) == (1, "rs11", "1", 51, "G", "A")
    np.testing.assert_allclose(source.load(source.variants()).ld.matrix, holed, atol=1 / 128)


def test_npy_is_not_copied(tmp_path):
    np.save(tmp_path / "ld.npy", R)
    source = open_ld(tmp_path / "ld.npy")
    store = source.load(source.variants()).ld.matrix
    while not isinstance(store, np.memmap):
        store = store.base
    assert store.filename == tmp_path / "ld.npy"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"keep": lambda r: abs(r) > 0.1}, r"only \d+ of the 15 pairs"), ({"value": "R2"}, "no sign")],
)
def test_unusable_lists_of_pairs(tmp_path, options, message):
    write_pairs(tmp_path / "x.ld", **options)
    with pytest.raises(InputError, match=message):
        matrix_of(open_ld(tmp_path / "x.ld"))


@pytest.mark.parametrize("unsigned", [np.square, np.abs])
def test_unsigned_matrices_are_refused(tmp_path, unsigned):
    np.savetxt(tmp_path / "x.ld", unsigned(np.corrcoef(base().calls(500).T)))
    with pytest.raises(InputError, match="no negative value"):
        matrix_of(open_ld(tmp_path / "x.ld"))


@pytest.mark.parametrize("order", [np.arange(200), np.random.default_rng(0).permutation(200)])
def test_a_positive_matrix_from_a_formula_is_taken(tmp_path, order):
    ld = (0.9 ** np.abs(order[:, None] - order)).astype("f4")
    np.save(tmp_path / "x.npy", ld)
    np.testing.assert_array_equal(matrix_of(open_ld(tmp_path / "x.npy")), ld)


COMPANIONS = {
    "x.ld.vars": "\n".join(IDS),
    "x.snps": "SNP\n" + "\n".join(IDS),
    "x.bim": "".join(f"1\t{name}\t0\t{i}\tA\tG\n" for i, name in enumerate(IDS)),
    "x.z": "".join(f"{name} 1.5\n" for name in IDS),
    "x.pvar": "##x\n#CHROM\tPOS\tID\tREF\tALT\n" + "".join(f"1\t{i}\t{name}\tA\tG\n" for i, name in enumerate(IDS)),
}


@pytest.mark.parametrize("name", COMPANIONS)
def test_companions_label_a_matrix(tmp_path, name):
    (tmp_path / "x.ld").write_text(text())
    (tmp_path / name).write_text(COMPANIONS[name])
    source = open_ld(tmp_path / "x.ld")
    assert source.variants()["variant_id"].to_list() == IDS
    assert source.files == [tmp_path / "x.ld", tmp_path / name]


def test_a_list_of_the_wrong_length(tmp_path):
    (tmp_path / "x.ld").write_text(text())
    (tmp_path / "x.bim").write_text("1 rs1 0 5 A G\n")
    assert not open_ld(tmp_path / "x.ld").labelled
    with pytest.raises(InputError, match=r"x\.bim lists 1 variants, but .*x\.ld has 6 rows"):
        open_ld(tmp_path / "x.ld", ld_variants=tmp_path / "x.bim")


def test_ids_can_give_positions_and_alleles():
    source = open_ld(np.eye(2), ld_variants=["chr1:5:A:G", "chr1_9_T_TG_b38"])
    assert source.variants().row(1) == (1, "chr1_9_T_TG_b38", "1", 9, "TG", "T")


def test_a_list_adds_alleles_to_pairs(tmp_path):
    write_pairs(tmp_path / "x.ld")
    (tmp_path / "all.bim").write_text("1 rs99 0 7 T C\n1 rs12 0 2 A G\n")
    variants = open_ld(tmp_path / "x.ld", ld_variants=tmp_path / "all.bim").variants()
    assert variants["counted_allele"].to_list() == [None, None, "A", None, None, None]


@pytest.mark.parametrize(("row", "named"), [("1 a 2 b (0.5)", "R"), ("1,001 a 2 b 0.5", "BP_A")])
def test_a_pair_with_an_unreadable_number(tmp_path, row, named):
    (tmp_path / "x.ld").write_text(f"BP_A SNP_A BP_B SNP_B R\n{row}\n")
    with pytest.raises(InputError, match=f"x.ld: {named} holds"):
        open_ld(tmp_path / "x.ld")


def test_a_list_with_an_unreadable_position(tmp_path):
    np.savetxt(tmp_path / "x.ld", np.eye(2))
    (tmp_path / "list.tsv").write_text("SNP\tBP\na\t999\nb\t1,001\n")
    with pytest.raises(InputError, match=r"list\.tsv: position holds '1,001'"):
        open_ld(tmp_path / "x.ld", ld_variants=tmp_path / "list.tsv")


@pytest.mark.parametrize("ending", ["xz", "zst", "bz2"])
def test_other_compressions_keep_their_companion(tmp_path, ending):
    from xopen import xopen

    with xopen(tmp_path / f"x.unphased.vcor1.{ending}", "wb", threads=0) as file:
        file.write(b"1\t-0.5\n-0.5\t1\n")
    (tmp_path / "x.unphased.vcor1.vars").write_text("rs1\nrs2\n")
    source = open_ld(tmp_path / f"x.unphased.vcor1.{ending}")
    assert source.variants()["variant_id"].to_list() == ["rs1", "rs2"]
    assert source.load(source.variants()).ld.matrix[0, 1] == -0.5
