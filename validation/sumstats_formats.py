"""Is every sample file of summary statistics read correctly, or refused for a true reason?

Each file is read again with pandas, by a recipe written for that file, and compared row by row.
Usage: python validation/sumstats_formats.py [FOLDER] > validation/sumstats_formats.md
"""

import gzip
import io
import sys
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm

from finelocus import InputError
from finelocus.io.sumstats import load_sumstats

# File pattern: the effect allele's column, a formula for z, and any further rounding error. The first match is used.
RECIPES = {
    "bolt/*": ("ALLELE1", "BETA / SE"),
    "eqtl_catalogue/FUSION*": ("alt", "beta / se"),
    "eqtl_catalogue/*credible*": ("variant", "beta / se"),
    "fastgwa/*": ("A1", "BETA / SE"),
    "finemap/*": ("allele2", "beta / se"),
    "finngen/*meta_out*": ("ALT", "all_inv_var_meta_beta / all_inv_var_meta_sebeta"),
    "finngen/*SUSIE*": ("allele2", "beta / se"),
    "finngen/*R9*": ("alt", "beta / sebeta"),
    "gcta_ma/*": ("A1", "b / se"),
    "gwas_catalog_old/*": ("hm_effect_allele", "hm_beta / standard_error"),
    "gwas_ssf/*": ("effect_allele", "beta / standard_error"),
    "gwas_vcf/*": ("ALT", "ES / SE"),
    "ldsc/*daner*": ("A1", "@signed(P, OR - 1)"),
    "ldsc/*": ("A1", "Z"),
    "metal/real*": ("Allele1", "Effect / StdErr"),
    "metal/test_10*": ("Allele1", "Effect / StdErr"),
    "metal/*": ("Allele1", "Zscore"),
    "neale/*": ("alt", "tstat"),
    "other/*": ("A1", "Z"),
    "pgc/daner*": ("A1", "log(OR) / SE", "0.0005 / SE"),  # an OR above 1 has only three decimals
    "pgc/*": ("a1", "log(odds) / se"),
    "plink1/made_cc.assoc": ("A1", "@signed(P, log(OR))"),
    "plink1/made_cc_ci.assoc": ("A1", "log(OR) / SE"),
    "plink1/*.qassoc": (None, "T"),
    "plink1/*": ("A1", "STAT"),
    "plink2/*linear": ("A1", "T_STAT"),
    "plink2/*": ("A1", "Z_STAT"),
    "regenie/*": ("ALLELE1", "@signed(10 ** -LOG10P, BETA)"),
    "saige/v0*bgen*": ("Allele2", "@signed(exp(`p.value`), BETA)"),
    "saige/*": ("Allele2", "@signed(`p.value`, BETA)"),
}
REFUSALS = {"*lbf_variable*": "no signed effect", "*credset_summary*": "18 fields where the table has 19"}
# The roughest files print an se of about 0.01 to four decimals, so 0.5% of z is rounding.
ABSOLUTE, RELATIVE = 0.01, 0.006


def signed(p, effect):
    return (np.sign(effect) * norm.isf(p / 2)).where(np.isfinite(effect))


def read_with_pandas(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    text = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()
    lines = [line for line in text.splitlines() if not line.startswith("##")]
    separator = "\t" if len({line.count("\t") for line in lines}) == 1 and "\t" in lines[0] else r"\s+"
    table = pd.read_csv(io.StringIO("\n".join(lines)), sep=separator).rename(columns={"or": "odds"})
    if "FORMAT" in table:
        pairs = zip(table["FORMAT"], table.iloc[:, 9], strict=True)
        fields = pd.DataFrame(dict(zip(keys.split(":"), values.split(":"), strict=True)) for keys, values in pairs)
        table = table.join(fields[["ES", "SE"]].astype(float))
    return table[table["TEST"] == "ADD"] if "TEST" in table else table


def compare(table, raw, allele_column, formula, rounding="0"):
    expected = raw.eval(formula, engine="python", local_dict={"signed": signed}).to_numpy(float)
    usable = np.isfinite(expected)
    if not np.array_equal(usable, (table["status"] == "ok").to_numpy()):
        return "WRONG rows"
    if allele_column:
        alleles = raw[allele_column][usable].astype(str).str.upper().str.split("_").str[-1]
        if alleles.to_list() != table["effect_allele"].filter(usable).to_list():
            return "WRONG effect allele"
    gap = np.abs(table["z"].to_numpy() - expected)[usable]
    allowed = np.asarray(ABSOLUTE + RELATIVE * np.abs(expected) + raw.eval(rounding))[usable]
    verdict = "agrees" if (gap <= allowed).all() else "WRONG"
    return f"{verdict} with `{formula.replace('@', '').replace('`', '')}`, to {gap.max():.4f}"


def check(path, name):
    try:
        sumstats = load_sumstats(path)
    except InputError as error:
        reason = next((reason for pattern, reason in REFUSALS.items() if fnmatch(name, pattern)), None)
        return name, "", "", "", "", f"refused: {reason}" if reason and reason in str(error) else f"WRONG: {error}"
    allele, *formulas = next(recipe for pattern, recipe in RECIPES.items() if fnmatch(name, pattern))
    table = sumstats.table
    label = "none in the file" if allele is None else allele + ("" if sumstats.effect_allele_known else " (a label)")
    verdict = compare(table, read_with_pandas(path), allele, *formulas)
    return name, sumstats.format, label, str(len(table)), str((table["status"] != "ok").sum()), verdict


def check_all(folder):
    paths = sorted(path for path in folder.glob("*/*") if path.suffix not in (".tbi", ".yaml"))
    with np.errstate(all="ignore"):
        return [check(path, path.relative_to(folder).as_posix()) for path in paths]


if __name__ == "__main__":
    rows = check_all(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2] / "shared/data/sumstats")
    print("# Summary statistics, file by file\n")
    print("Written by `sumstats_formats.py`, which compares each row's status, effect allele and z with a separate")
    print("reading by pandas. `signed(p, effect)` is the normal quantile of p with the effect's sign.\n")
    for row in [("File", "Format", "Effect allele", "Rows", "Dropped", "z"), ("---",) * 6, *rows]:
        print(f"| {' | '.join(row)} |")
    sys.exit(not rows or any("WRONG" in row[-1] for row in rows))
