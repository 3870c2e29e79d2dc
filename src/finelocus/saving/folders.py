"""Save or load results of either kind."""

import os
from pathlib import Path
from typing import Any

import polars as pl

from finelocus.errors import InputError
from finelocus.io.output import SUMMARY, read_summary
from finelocus.results.fit import Fit
from finelocus.results.joint import AncestryFit
from finelocus.saving import joint, write
from finelocus.saving.read import read_fit


def save(fit: Fit, folder: str | os.PathLike[str], **options: Any) -> None:
    """Write a fit to a folder. The options are those of ``save_fit``, or for ancestries those of ``save_joint``."""
    # A reweighted AncestryFit no longer agrees with its studies' parts, so it is saved without them.
    if isinstance(fit, AncestryFit) and fit.settings is fit.joint.combined.settings:
        joint.save_joint(fit.joint, folder, **options)
    else:
        write.save_fit(fit, folder, **options)


def load(folder: str | os.PathLike[str]) -> Any:
    """Read what ``save`` or a command wrote: a Fit, or for several traits a JointFit.

    The input files are needed only to sample more.
    """
    folder = Path(folder)
    summary = read_summary(folder)
    try:
        if summary["kind"] == joint.KIND:
            return joint.read_joint(folder, summary)
        if summary["kind"] != write.KIND:
            raise InputError(f"{folder} holds a {summary['kind']}. Give the folder of a single fit within it.")
        return read_fit(folder, summary)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}. Restore it, or fit again.") from None
    except (KeyError, TypeError, ValueError, AttributeError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{folder / SUMMARY} is damaged ({error!r}). Restore it, or fit again.") from None
