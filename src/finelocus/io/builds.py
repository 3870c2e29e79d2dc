"""Which build of the human genome a file is on, where anything tells."""

import re
from pathlib import Path

import polars as pl

from finelocus.io.sumstats.metadata import build_named

# The length of each autosome, in kb, rounded up.
_LENGTHS = {
    "GRCh37": "249251 243200 198023 191155 180916 171116 159139 146365 141214 135535 135007 133852 115170 107350 "
    "102532 90355 81196 78078 59129 63026 48130 51305",
    "GRCh38": "248957 242194 198296 190215 181539 170806 159346 145139 138395 133798 135087 133276 114365 107044 "
    "101992 90339 83258 80374 58618 64445 46710 50819",
}


def build_in_name(path: str) -> str | None:
    """The build that a file's name states, if it states just one."""
    named = {build_named(word) for word in re.findall(r"(?i)(?<![a-z])(?:hg|grch)\d\d(?!\d)", Path(path).name)}
    return named.pop() if len(named) == 1 else None


def build_of_positions(table: pl.DataFrame) -> str | None:
    """The one build on whose chromosomes every ``position`` fits, if some lie beyond the ends of the other's."""
    last = dict(table.drop_nulls("position").group_by("chromosome").agg(pl.max("position")).iter_rows())
    fitting = [
        build
        for build, lengths in _LENGTHS.items()
        if all(last.get(str(number), 0) <= 1000 * int(kb) for number, kb in enumerate(lengths.split(), 1))
    ]
    return fitting[0] if len(fitting) == 1 else None
