"""Stretches of the genome, and one spelling for chromosome names."""

import re
from dataclasses import dataclass

import polars as pl

from finelocus.errors import InputError

# A name may start with "chr" or zeros, and end with the ".0" of a column that passed through floats.
_DECORATION = r"^(?:CHR(?:OM(?:OSOME)?)?_?)?0*([^0].*?|0)(?:\.0+)?$"
# PLINK's XY is the pseudo-autosomal part of X. 25 is left alone: it is XY to PLINK and MT to the GWAS Catalog.
_SYNONYMS = {"23": "X", "24": "Y", "26": "MT", "M": "MT", "XY": "X", "PAR1": "X", "PAR2": "X"}
_REGION = re.compile(r"([^:]+):(\d+)(?:-|–|\.\.|:)(\d+)")


def normalise_chromosome(name: str) -> str:
    """Return the standard spelling: "chr1" and "01" become "1", "23" becomes "X"."""
    bare = re.sub(_DECORATION, r"\1", str(name).strip().upper())
    return _SYNONYMS.get(bare, bare)


def normalised_chromosome(names: pl.Expr) -> pl.Expr:
    """The polars twin of `normalise_chromosome`."""
    return (
        names.cast(pl.String).str.strip_chars().str.to_uppercase().str.replace(_DECORATION, "${1}").replace(_SYNONYMS)
    )


@dataclass(frozen=True)
class Region:
    """Base pairs `start` to `end` of one chromosome, counted from 1, both ends included."""

    chromosome: str
    start: int
    end: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "chromosome", normalise_chromosome(self.chromosome))
        if not 0 <= self.start <= self.end < 2**62:
            raise InputError(f"The region {self} is not a range of positions. Write it as 19:44900000-45900000.")

    @classmethod
    def parse(cls, text: "str | Region") -> "Region":
        """Read a region such as "chr19:44,900,000-45,900,000"."""
        if isinstance(text, Region):
            return text
        match = _REGION.fullmatch(re.sub(r"[\s,]", "", str(text)))
        if match is None:
            raise InputError(f"Cannot read the region {text!r}. Write it as CHR:START-END, as in 19:44900000-45900000.")
        return cls(match[1], int(match[2]), int(match[3]))

    def __str__(self) -> str:
        return f"{self.chromosome}:{self.start}-{self.end}"
