"""Consequences of variants, from the table that Ensembl's Variant Effect Predictor writes."""

import os

import polars as pl

from finelocus.errors import InputError
from finelocus.io.region import normalised_chromosome
from finelocus.io.text import open_table

# Ensembl's terms, the most severe first.
SEVERITY = """
transcript_ablation splice_acceptor_variant splice_donor_variant stop_gained frameshift_variant stop_lost start_lost
transcript_amplification inframe_insertion inframe_deletion missense_variant protein_altering_variant
splice_donor_5th_base_variant splice_region_variant splice_donor_region_variant splice_polypyrimidine_tract_variant
incomplete_terminal_codon_variant start_retained_variant stop_retained_variant synonymous_variant
coding_sequence_variant mature_miRNA_variant 5_prime_UTR_variant 3_prime_UTR_variant non_coding_transcript_exon_variant
intron_variant NMD_transcript_variant non_coding_transcript_variant coding_transcript_variant upstream_gene_variant
downstream_gene_variant TFBS_ablation TFBS_amplification TF_binding_site_variant regulatory_region_ablation
regulatory_region_amplification feature_elongation regulatory_region_variant feature_truncation intergenic_variant
""".split()  # noqa: SIM905
_NEEDED = ("uploaded_variation", "location", "allele", "consequence")
_OPTIONAL = ("symbol", "gene", "extra")


def consequences_of(variants: pl.DataFrame, path: str | os.PathLike[str]) -> pl.DataFrame:
    """A row per variant: its most severe ``consequence``, the ``consequence_gene``, and ``all_consequences``.

    A row of the file counts if it is for one of the variant's alleles, and has the variant's place or id.
    """
    table = open_table(os.fspath(path), header=True)
    names = {name.lstrip("#").lower(): name for name in table.names}
    if lacking := [name for name in _NEEDED if name not in names]:
        raise InputError(
            f"{path} has no column {lacking[0].capitalize()}. Give VEP's default or --tab output, not VCF."
        )
    present = {name: names[name] for name in (*_NEEDED, *_OPTIONAL) if name in names}
    wanted, found = _as_vep_writes(variants), []
    for block in table.blocks():
        rows = _described(block.read(present.values()).select(**present))
        by_id = wanted.join(rows, on="variant_id")
        found += [
            wanted.join(rows, on=["chromosome", "start", "allele"]).select("row", "gene", "consequence"),
            by_id.filter((pl.col("allele") == pl.col("allele_right")).fill_null(True)).select(
                "row", "gene", "consequence"
            ),
        ]
    if not found:
        raise InputError(f"{path} lists no variants. Check the run of VEP that wrote it.")
    terms = pl.concat(found).with_columns(pl.col("consequence").str.extract_all(r"\w+")).explode("consequence")
    rank = pl.col("consequence").replace_strict(SEVERITY, range(len(SEVERITY)), default=len(SEVERITY))
    terms = terms.drop_nulls("consequence").sort(rank, "consequence", "gene", nulls_last=True)
    worst = terms.group_by("row").agg(
        pl.first("consequence"),
        consequence_gene=pl.first("gene"),
        all_consequences=pl.col("consequence").unique(maintain_order=True).str.join(","),
    )
    return (
        variants.with_row_index("row")
        .select("row")
        .join(worst, on="row", how="left", maintain_order="left")
        .drop("row")
    )


def _described(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_columns(pl.lit(None, pl.String).alias(name) for name in _OPTIONAL if name not in rows.columns)
    symbol = pl.col("extra").str.extract(r"(?:^|;)SYMBOL=([^;]+)")
    return rows.select(
        "consequence",
        variant_id="uploaded_variation",
        chromosome=normalised_chromosome(pl.col("location").str.extract(r"^([^:]+):")),
        start=pl.col("location").str.extract(r":(\d{1,12})").cast(pl.Int64),
        allele=pl.col("allele").str.to_uppercase(),
        gene=pl.coalesce(pl.col("symbol").replace("-", None), symbol, pl.col("gene").replace("-", None)),
    )


def _as_vep_writes(variants: pl.DataFrame) -> pl.DataFrame:
    """Each variant twice, since either allele may be ALT. VEP drops an indel's first base, which moves a deletion."""
    spellings = []
    for names in (("effect_allele", "other_allele"), ("other_allele", "effect_allele")):
        alt, ref = (pl.col(name).str.to_uppercase() for name in names)
        padded = ((alt.str.len_bytes() != ref.str.len_bytes()) & (alt.str.head(1) == ref.str.head(1))).fill_null(False)
        spellings.append(
            variants.with_row_index("row").select(
                "row",
                "variant_id",
                "chromosome",
                start=pl.col("position") + (padded & (ref.str.len_bytes() > 1)).cast(pl.Int64),
                allele=pl.when(padded).then(alt.str.slice(1).replace("", "-")).otherwise(alt),
            )
        )
    return pl.concat(spellings)
