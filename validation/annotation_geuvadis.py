"""How many more variants do annotations resolve in real eQTLs, and do misplaced tracks resolve any?

Usage: python validation/annotation_geuvadis.py DATA [REGION], where DATA holds loci/geuvadis_chr22 and
annotations.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import polars as pl
from annotation_passes import both_passes

SHIFT_BP = 3_000_000


def inputs(data: Path) -> dict[str, Any]:
    """The arguments of a scan of GEUVADIS."""
    folder = data / "loci/geuvadis_chr22"
    files = {"ld": "genotypes.chr22.vcf.gz", "phenotypes": "genes.50percent.chr22.bed.gz"}
    files["covariates"] = "genes.covariates.pc50.txt.gz"
    return {"sumstats": None} | {role: folder / name for role, name in files.items()}


def tracks(data: Path) -> list[Path]:
    return sorted((data / "annotations").glob("*.bed.gz"))


def moved(track: Path, folder: Path) -> Path:
    regions = pl.read_csv(track, separator="\t", has_header=False).with_columns(pl.nth(1, 2) + SHIFT_BP)
    regions.write_csv(path := folder / track.stem.replace("_hg19", ""), separator="\t", include_header=False)
    return path


def counts(variants: pl.DataFrame, suffix: str = "") -> tuple[int, float, int, int]:
    """Sets, their median size, and the PIPs above 0.5 and above 0.9."""
    pip, sets = variants["pip" + suffix], "credible_set" + suffix
    sizes = variants.drop_nulls(sets).group_by("locus", sets).len()["len"]
    return len(sizes), sizes.median() or 0, (pip > 0.5).sum(), (pip > 0.9).sum()


def main(data: Path, region: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        choices = [*tracks(data), "distance"], [moved(own, folder) for own in tracks(data)]
        real, control = both_passes(folder, choices, region=region, **inputs(data))
    even, enrichment = counts(real.variants, "_even"), real.enrichment
    rows = [("Even", even, "– | –")] + [
        (name, counts(own.variants), "{held_out_gain:.1f} ± {held_out_gain_se:.1f} | {used}".format(**own.summary))
        for name, own in (("Tracks and distance", real), ("Tracks moved by 3 Mb", control))
    ]
    sets = real.variants.drop_nulls("credible_set").group_by("locus", "credible_set")
    only = sets.agg(only=pl.col("credible_set_even").count() == 0)["only"].sum()
    print("# Annotations in GEUVADIS\n\nWritten by `validation/annotation_geuvadis.py`.")
    print(f"{real.variants['locus'].n_unique()} genes on chromosome 22 in 358 people, with {len(tracks(data))} tracks.")
    print(f"{real.summary['n_loci']} have a signal, and so teach. Every fit had the budget of a first pass.")
    print("Ratios are to even weights.\n")
    print("| Weights | Sets | Median size | PIP > 0.5 | PIP > 0.9 | Held-out gain | Used |\n" + "|---" * 7 + "|")
    for name, own, gain in rows:
        confident = " | ".join(f"{own[i]} ({own[i] / max(even[i], 1):.2f})" for i in (2, 3))
        print(f"| {name} | {own[0]} | {own[1]:g} | {confident} | {gain} |")
    print(f"\n{only} sets exist only with the weights.\n")
    print("| Annotation | Log enrichment | Standard error |\n|---|---|---|")
    for name, value, error in enrichment.drop_nulls().iter_rows():
        print(f"| {name} | {value:.2f} | {error:.2f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
