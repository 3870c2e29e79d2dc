"""Small studies whose shared signals are known."""

import shutil

import numpy as np
import polars as pl
import pytest
from small_loci import ar1, scores

import finelocus as fl

SIZE = 60
LD = ar1(SIZE, 0.9)
COMPLEMENT = dict(zip("ACGT", "TGCA", strict=True))
VARIANTS = pl.DataFrame(
    {
        "variant_id": [f"rs{j}" for j in range(SIZE)],
        "chromosome": "1",
        "position": 10_000 + np.arange(SIZE) * 101 + np.arange(SIZE) ** 2 % 37,
        "effect_allele": list("AGTAC") * (SIZE // 5),
        "other_allele": list("GACTG") * (SIZE // 5),
    }
)
needs_r = pytest.mark.skipif(not shutil.which("Rscript"), reason="Rscript is not on the PATH")


def fitted(effects, seed=0, rows=slice(None), sign=1, variants=VARIANTS, **options):
    """``effects`` maps a variant to its expected z. ``sign`` is -1 where the study counts the other allele."""
    sign = np.broadcast_to(sign, SIZE)
    z, ld = scores(LD, effects, seed) * sign, LD * np.outer(sign, sign)
    table = None if variants is None else variants[rows]
    locus = fl.Locus(z=z[rows], ld=ld[rows][:, rows], n=50_000, in_sample=True, statistic="score", variants=table)
    return fl.finemap(locus, **({"count_prior": [0.3, 0.4, 0.3], "engine": fl.Enumerate()} | options))


def catalogue_tables(fits):
    """The eQTL Catalogue's two tables, from fits by gene, with the effect allele as ALT."""
    factors, sets = [], []
    for gene, fit in fits.items():
        table = fit.variants.with_columns(
            molecular_trait_id=pl.lit(f"{gene}.1"),
            region=pl.format("chr{}:1-30000", "chromosome"),
            variant=pl.format("chr{}_{}_{}_{}", "chromosome", "position", "other_allele", "effect_allele"),
        )
        groups = fit.details.signal_groups.tolist()
        columns = {f"lbf_variable{k}": pl.lit(0.0) for k in range(1, 11)}
        for signal in (s for s in fit.signals if s.credible_set):
            log_bf = fit.details.signal_log_bf[groups.index(signal.group)]
            columns[f"lbf_variable{signal.number}"] = pl.Series(log_bf.astype(float))
        factors.append(table.select("molecular_trait_id", "region", "variant", "chromosome", "position", **columns))
        members = table.drop_nulls("credible_set").with_columns(
            cs_id=pl.format("{}_L{}", "molecular_trait_id", "credible_set"), gene_id=pl.lit(gene), beta="z"
        )
        sets.append(members.select("molecular_trait_id", "gene_id", "cs_id", "variant", "pip", "beta", "region"))
    return pl.concat(factors), pl.concat(sets)
