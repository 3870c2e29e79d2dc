"""The choices that turn summary statistics and a source of LD into a locus."""

from dataclasses import dataclass
from typing import Literal

from finelocus.errors import InputError
from finelocus.prepare.weights import weights_file

MatchBy = Literal["position", "id", "order"]


@dataclass(frozen=True)
class LocusOptions:
    """See :func:`finelocus.read_locus` for the meaning of each."""

    n: float | None = None
    cases: float | None = None
    controls: float | None = None
    in_sample: bool = False
    reference_size: float | None = None
    statistic: Literal["t", "score"] = "t"
    weights: str | None = None
    min_maf: float | None = None
    min_info: float | None = None
    condition_on: tuple[str, ...] = ()
    match_by: MatchBy | None = None

    @property
    def weights_file(self) -> str | None:
        return weights_file(self.weights)

    @property
    def weights_column(self) -> str | None:
        """Of the statistics."""
        return None if self.weights_file else self.weights

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", self.weights_file or self.weights)
        ids = (self.condition_on,) if isinstance(self.condition_on, str) else self.condition_on
        object.__setattr__(self, "condition_on", tuple(map(str, ids)))
        for name in ("n", "cases", "controls", "reference_size", "min_maf", "min_info"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, _number(name, value))
        if (self.cases is None) != (self.controls is None):
            raise InputError("The numbers of cases and controls go together. Give both, or give n alone.")
        if self.n is not None and self.cases is not None:
            raise InputError("Both n and the numbers of cases and controls were given. Give one or the other.")
        for name, least in (("n", 3), ("cases", 1), ("controls", 1)):
            if (value := getattr(self, name)) is not None and not least <= value < float("inf"):
                raise InputError(f"{name} is {value:g}. Give a number of people, {least} or more.")
        if self.min_maf is not None and not 0 <= self.min_maf < 0.5:
            raise InputError(f"min_maf is {self.min_maf:g}. Give a frequency from 0 to 0.5, such as 0.01.")
        if self.min_info is not None and not 0 <= self.min_info <= 1:
            raise InputError(f"min_info is {self.min_info:g}. Give a score from 0 to 1, such as 0.8.")
        if self.match_by not in (None, "position", "id", "order"):
            raise InputError(f"match_by is {self.match_by!r}. Use 'position', 'id' or 'order'.")


def _number(name: str, value: float) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be one number. A value per variant belongs in a column of the table.") from None
