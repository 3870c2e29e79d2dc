"""BASE: 200 variants in 10 blocks of AR(1) LD with r = 0.95, n = 50,000, and one causal variant with expected z = 8.

Also writers of small genotype files, and the way to the public data sets beside the repository.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtri

N = 50_000
CAUSAL = 70
SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public data sets in ../shared are absent")


@dataclass(frozen=True)
class Base:
    table: pl.DataFrame  # variant_id chromosome position effect_allele other_allele eaf beta se n
    ld: np.ndarray  # counts each effect allele

    @property
    def z(self):
        return (self.table["beta"] / self.table["se"]).to_numpy()

    @property
    def variants(self):
        return self.table.select("variant_id", "chromosome", "position", "effect_allele", "other_allele")

    def calls(self, people, seed=1):
        """People by variants: counts of the effect allele, cut from normal haplotypes with BASE's correlations."""
        latent = np.random.default_rng(seed).standard_normal((2, people, len(self.ld))) @ np.linalg.cholesky(self.ld).T
        return (latent < ndtri(self.table["eaf"].to_numpy())).sum(axis=0).astype(np.int8)


def base(causal_z=8.0, seed=0):
    """The statistics are t statistics, made from scores drawn as N(R λ, R). No SNP is palindromic."""
    rng, size = np.random.default_rng(seed), 200
    place = np.arange(size)
    ld = 0.95 ** np.abs(place[:, None] - place) * (place[:, None] // 20 == place // 20)
    score = ld[CAUSAL] * causal_z + np.linalg.cholesky(ld) @ rng.standard_normal(size)
    frequency = rng.uniform(0.05, 0.5, size)
    se = 1 / np.sqrt(2 * frequency * (1 - frequency) * N)
    alleles = rng.choice(["AG", "GA", "AC", "CA", "TG", "GT", "TC", "CT"], size)
    table = pl.DataFrame(
        {
            "variant_id": [f"rs{1000 + i}" for i in place],
            "chromosome": "1",
            "position": 1_000_000 + 1_003 * place,
            "effect_allele": [pair[0] for pair in alleles],
            "other_allele": [pair[1] for pair in alleles],
            "eaf": frequency,
            "beta": se * score * np.sqrt((N - 2) / (N - 1 - score**2)),
            "se": se,
            "n": N,
        }
    )
    return Base(table, ld)


def edited(table, rows, **values):
    """A copy with new values, or expressions, in some rows."""
    chosen = pl.int_range(pl.len()).is_in(np.atleast_1d(rows).tolist())
    new = {name: value if isinstance(value, pl.Expr) else pl.lit(value) for name, value in values.items()}
    return table.with_columns(pl.when(chosen).then(value).otherwise(name).alias(name) for name, value in new.items())


def swapped(table, rows):
    """The same associations, told for the other allele in some rows."""
    changes = {"effect_allele": pl.col("other_allele"), "other_allele": pl.col("effect_allele")}
    changes |= {"beta": -pl.col("beta"), "eaf": 1 - pl.col("eaf")}
    return edited(table, rows, **{name: change for name, change in changes.items() if name in table.columns})


def locus_ld(locus):
    """The LD that the model will see, among the variants used."""
    return locus.ld.among(locus.used)


def write_bed(path, variants, calls):
    """A .bed that counts ``effect_allele``, of people called p0, p1, …; a negative call is missing."""
    from bed_reader import to_bed

    columns = {"sid": "variant_id", "chromosome": "chromosome", "bp_position": "position"}
    columns |= {"allele_1": "effect_allele", "allele_2": "other_allele"}
    properties = {name: variants[column].to_list() for name, column in columns.items()}
    properties["iid"] = [f"p{i}" for i in range(len(calls))]
    to_bed(path, np.where(calls < 0, -127, calls).astype(np.int8), properties)
    return path


def write_vcf(path, records, fields="GT"):
    """Each record is (chromosome, position, id, REF, ALT, the people's entries)."""
    lines = ["##fileformat=VCFv4.2", *(f"##contig=<ID={name}>" for name in dict.fromkeys(r[0] for r in records))]
    lines += ['##FORMAT=<ID=GT,Number=1,Type=String,Description="Call">']
    lines += ['##FORMAT=<ID=DS,Number=A,Type=Float,Description="Dosage">'] * ("DS" in fields)
    people = "\t".join(f"p{i}" for i in range(len(records[0][5])))
    lines += [f"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{people}"]
    lines += ["\t".join(map(str, [*record[:5], ".", ".", ".", fields, *record[5]])) for record in records]
    path.write_text("\n".join(lines) + "\n")
    return path
