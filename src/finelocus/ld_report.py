"""The verdict on whether the LD fits the statistics."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class FlaggedVariant:
    """A variant whose z contradicts its neighbours'."""

    variant: int  #: its row of the input
    kind: Literal[
        "flipped", "discordant"
    ]  #: fitted with the opposite sign, or with its z predicted from its neighbours
    z: float
    expected_z: float
    chi2: float  #: the misfit that the repair removed


@dataclass(frozen=True)
class LDCheck:
    """What the comparison of z with the LD found, and how the model allowed for it."""

    verdict: Literal["pass", "warn", "fail"]
    reasons: tuple[str, ...]  #: for a verdict other than a pass
    #: The model takes the LD to be as noisy as a panel of so many people. None means exact.
    effective_reference_size: float | None
    tempering: float  #: the factor c by which χ² beyond the lead's is discounted
    misfit: (
        float | None
    )  #: mean squared residual of well-predicted variants under the stated LD; near 1 or less if right
    frequency_divergence: float | None  #: F_ST between the study and the panel
    flagged: tuple[FlaggedVariant, ...]
    n_undersampled: int  #: variants whose z was completed because they were measured in fewer people
