"""Is every public LD file read correctly, or refused for a true reason?

    python validation/ld_formats.py [DATA_FOLDER] > validation/ld_formats.md

The reference shares no code with finelocus: NumPy's correlation of counts taken from the VCF's text, or NumPy's own
reading of a text matrix. Files of the APOE region go through read_locus, so the check covers the signs too.
"""

import gzip
import sys
from pathlib import Path

import numpy as np

from finelocus import InputError, read_locus
from finelocus.io.ld import open_ld

COMPANIONS = (".vars", ".bim", ".fam", ".pvar", ".psam", ".sample", ".z", ".bgi", ".tbi", ".tsv", "_45450000.gz")
FOLDERS = ("ld", "genotypes/1kg_eur_APOE_formats")


def alt_counts(vcf: Path) -> dict[str, tuple[str, np.ndarray]]:
    with gzip.open(vcf, "rt") as lines:
        records = [line.split() for line in lines if not line.startswith("#")]
    return {r[2]: (r[4], np.array([call.count("1") for call in r[9:]])) for r in records}


def against_vcf(path: Path, data: Path) -> tuple[int, float]:
    locus = read_locus(data / "sumstats/plink2/made_a6.9.QT.glm.linear", path, in_sample=True)
    known = alt_counts(data / "genotypes/1kg_eur_APOE_formats/apoe_eur.vcf.gz")
    used = locus.variants.filter(locus.used).select("variant_id", "effect_allele").rows()
    expected = np.corrcoef([known[name][1] * (1 if allele == known[name][0] else -1) for name, allele in used])
    return len(used), np.abs(locus.ld.among(locus.used) - expected).max()


def against_text(path: Path) -> tuple[int, float]:
    source = open_ld(path)
    panel = source.load(source.variants())
    read = panel.ld.select(panel.index).rows.among(np.arange(len(panel.index)))
    return len(read), np.abs(read - np.loadtxt(path.with_suffix(".ld"))).max()


def results(data: Path) -> list[tuple[str, str, int | None, float | str]]:
    """For each file: its name, the reference, the variants read, and the largest error or the reason for refusal."""
    rows = []
    for path in (path for folder in FOLDERS for path in sorted((data / folder).rglob("*"))):
        if path.is_dir() or path.name.endswith(COMPANIONS):
            continue
        own_text = path.parent.name in ("finemap_v1.1_example", "ldstore_example")
        try:
            size, outcome = against_text(path) if own_text else against_vcf(path, data)
        except InputError as error:
            size, outcome = None, str(error).removeprefix(f"{path} ").split(". ")[0]
        rows.append((f"{path.parent.name}/{path.name}", "its .ld" if own_text else "the VCF", size, outcome))
    return rows


def main() -> None:
    data = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[2] / "shared" / "data"
    print("# LD files\n\nWritten by `validation/ld_formats.py`. Lists of variants and people are read with their file.")
    print("Files checked against the VCF were first aligned to a PLINK 2 association file.\n")
    print("| File | Checked against | Variants | Largest error in r |\n|---|---|---|---|")
    for name, reference, size, outcome in results(data):
        cells = f"{reference} | {size} | {outcome:.0e}" if size else "| | Refused: " + outcome.replace("|", r"\|")
        print(f"| `{name}` | {cells} |")


if __name__ == "__main__":
    main()
