"""FINEMAP's master files, which name the statistics, the LD and the sample size of each data set."""

import re
from dataclasses import dataclass
from pathlib import Path

from finelocus.errors import InputError
from finelocus.io.text import as_numbers, read_table

_SIZES = ("n_samples", "n-ind")


@dataclass(frozen=True)
class Dataset:
    z: Path
    ld: Path
    n: float | None
    keep: Path | None


def is_master(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        opening = file.read(1000).decode(errors="replace").lower()
    for line in opening.splitlines():
        names = set(re.findall(r"[\w.-]+", line))
        if "z" in names and names & {"ld", "bcor", "bgen"} and (";" in line or names & set(_SIZES)):
            return True
    return False


def read_master(path: Path, dataset: int | None = None) -> Dataset:
    """One row of a master file. ``dataset`` counts from 1, and may be left out if there is only one."""
    table = read_table(path, header=True).rename(str.lower)
    rows = table.with_columns(as_numbers(sizes, path) for sizes in table if sizes.name in _SIZES).to_dicts()
    number = 1 if dataset is None and len(rows) == 1 else dataset
    if number is None or not 1 <= number <= len(rows):
        raise InputError(f"{path} lists {len(rows)} data sets. Choose one with --dataset, counting from 1.")
    row = rows[number - 1]

    def named(*columns: str) -> Path | None:
        """FINEMAP takes paths from the working folder. A folder that has moved is likelier, so look there first."""
        names = [Path(row[column]) for column in columns if row.get(column)]
        places = [place for name in names for place in (path.parent / name, name, path.parent / name.name)]
        found = next((place for place in places if place.is_file()), None)
        if names and found is None:
            raise InputError(f"{path} names {names[0]}, which is missing. Restore it, or mend the path.")
        return found

    z, ld, n = named("z"), named("ld", "bcor", "bgen"), next(filter(None, map(row.get, _SIZES)), None)
    if z is None or ld is None or (n and n < 1000 and not n.is_integer()):  # 5,363 and 5.363 are not 5363
        raise InputError(f"{path}, data set {number}: give a z file, an LD file, and n_samples in plain digits.")
    return Dataset(z, ld, n, named("incl") if ld.suffix == ".bgen" else None)
