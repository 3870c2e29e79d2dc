"""A sentence that knows what it is about, and how much it matters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from finelocus.doubts.kinds import BY_WEIGHT, KINDS, Weight

_WEIGHT_RANK, _KIND_RANK = ({name: rank for rank, name in enumerate(names)} for names in (BY_WEIGHT, KINDS))


class Doubt(str):
    """A sentence about something that may be wrong. It is a string, with a kind and a weight."""

    kind: str  #: what it is about, such as ``ld_failed``
    weight: Weight  #: ``serious`` or ``caution`` for a warning, or ``note`` if no conclusion could change

    def __new__(cls, text: str, kind: str = "other", weight: Weight | None = None) -> Doubt:
        doubt = super().__new__(cls, text)
        doubt.kind, doubt.weight = kind, weight or KINDS[kind]
        return doubt

    @classmethod
    def of(cls, given: str | Mapping[str, str]) -> Doubt:
        """From a ``record``, or from a plain sentence, which is a caution of the kind ``other``."""
        if isinstance(given, str):
            return given if isinstance(given, Doubt) else cls(given)
        return cls(**given)  # type: ignore[arg-type]

    @property
    def record(self) -> dict[str, str]:
        """As it is written in ``summary.json``."""
        return {"kind": self.kind, "weight": self.weight, "text": str(self)}

    def about(self, subject: str) -> Doubt:
        """The same doubt, said of one study or locus among several."""
        return Doubt(f"{subject}: {self}", self.kind, self.weight)


def ranked(doubts: Iterable[str | Mapping[str, str]]) -> list[Doubt]:
    """Worst first, and each once."""
    distinct = dict.fromkeys(map(Doubt.of, doubts))
    return sorted(distinct, key=lambda doubt: (_WEIGHT_RANK[doubt.weight], _KIND_RANK.get(doubt.kind, len(KINDS))))


def warnings_among(doubts: Iterable[str | Mapping[str, str]]) -> list[str]:
    """Those that could change a conclusion, worst first, as plain strings."""
    return [str(doubt) for doubt in ranked(doubts) if doubt.weight != "note"]
