"""magenpy's layout, written here from its description. validation/magenpy_ld.py checks files that magenpy wrote."""

import shutil

import numpy as np
import pytest
from base_fixture import base, locus_ld, swapped

from finelocus import InputError, read_locus
from finelocus.prepare.read import reread

zarr = pytest.importorskip("zarr")
BASE = base()
REGION = "1:1040000-1110000"  # variants 40 to 109


def write(path, dtype=np.int8, block=20):
    runs = [BASE.ld[i, i + 1 : (i // block + 1) * block] for i in range(200)]
    values = np.concatenate(runs)
    arrays = {
        "matrix/data": (np.rint(values * np.iinfo(dtype).max) if dtype != np.float32 else values).astype(dtype),
        "matrix/indptr": np.cumsum([0, *map(len, runs)]),
        "metadata/bp": BASE.table["position"].to_numpy(),
        "metadata/maf": BASE.table["eaf"].to_numpy(),
    }
    for name, column in {"snps": "variant_id", "a1": "effect_allele", "a2": "other_allele"}.items():
        arrays[f"metadata/{name}"] = BASE.table[column].to_numpy().astype(str)
    group = zarr.open_group(str(path), mode="w", **({} if zarr.__version__ < "3" else {"zarr_format": 2}))
    group.attrs.update({"Chromosome": 1, "Sample size": 362_446, "LD estimator": "block"})
    for name, array in arrays.items():
        create = group.create_dataset if zarr.__version__ < "3" else group.create_array
        create(name, shape=array.shape, dtype=array.dtype, chunks=(300,))[:] = array
    return path


@pytest.mark.parametrize(("dtype", "step"), [(np.int8, 1 / 127), (np.int16, 1 / 32767), (np.float32, 1e-6)])
def test_a_region(tmp_path, dtype, step):
    write(tmp_path / "chr_1", dtype)
    locus = read_locus(swapped(BASE.table, [45])[::3], tmp_path / "chr_{chromosome}", region=REGION)
    rows = np.arange(42, 110, 3)
    sign = np.where(rows == 45, -1, 1)
    np.testing.assert_allclose(
        locus_ld(locus), BASE.ld[np.ix_(rows, rows)] * np.outer(sign, sign), atol=step / 2 + 1e-7
    )
    np.testing.assert_allclose(locus.variants["panel_frequency"], locus.variants["frequency"])
    assert (locus.reference_size, len(locus.untested), locus.warnings) == (362_446, 44, [])


def test_only_the_regions_chunks_are_read_and_a_lost_one_is_named(tmp_path):
    BASE.table.write_csv(table := tmp_path / "s.csv")
    store = write(tmp_path / "chr_1")
    (store / "matrix/data/0").unlink()
    assert len(reread(read_locus(table, store, region=REGION).provenance)) == 70
    with pytest.raises(InputError, match="matrix/data/0 is missing"):
        read_locus(table, store)
    with pytest.raises(InputError, match=r"chr_\{chromosome\}"):
        read_locus(table, tmp_path)


def test_a_zip_with_a_peak_cut_by_the_edge_of_a_block(tmp_path):
    path = shutil.make_archive(tmp_path / "chr_1", "zip", write(tmp_path / "store", block=10))
    assert any("only within blocks" in warning for warning in read_locus(BASE.table, path).warnings)
