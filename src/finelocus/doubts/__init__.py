"""What may be wrong with a result, as data: each doubt has a kind and a weight."""

from finelocus.doubts.doubt import Doubt, ranked, warnings_among

__all__ = ["Doubt", "ranked", "warnings_among"]
