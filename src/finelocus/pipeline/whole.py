"""A scan from start to finish."""

from __future__ import annotations

import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from finelocus import __version__
from finelocus.doubts import Doubt, ranked
from finelocus.errors import InputError
from finelocus.io.output import FORMAT_VERSION
from finelocus.pipeline.doubts import few_loci
from finelocus.pipeline.lock import locked
from finelocus.pipeline.merge import merge_scan
from finelocus.pipeline.plan import RESULT_FOLDERS, Folder, Paths, Plan, is_scan
from finelocus.pipeline.planning import make_ready, new_plan, plan_scan, resumable
from finelocus.pipeline.results import Scan, load_scan
from finelocus.pipeline.run import TIME_LIMIT, Progress, check_running, run_scan
from finelocus.pipeline.settings import of_all_studies
from finelocus.priors.count import CountPrior, as_count_prior

LEARNED = "learned"
FIRST_PASS = "first-pass"


def scan(
    sumstats: Paths | None,
    ld: Paths,
    out: Folder,
    *,
    workers: int = 1,
    scheduler: Any = None,
    time_limit: float = TIME_LIMIT,
    overwrite: bool = False,
    report: bool = True,
    genes: Folder | None = None,
    all_variants: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Scan:
    """Fine-map every locus of a study, and write the results to the folder ``out``. Calling it again resumes.

    A locus that fails does not raise an error: see ``Scan.failed``.

    Parameters
    ----------
    sumstats
        A file of summary statistics, for one trait or many; a list of files, for a joint scan; or None, if
        ``phenotypes`` is given. In a joint scan, ``ld`` and the options that describe a study, such as ``n`` and
        ``in_sample``, may be lists with a value for each.
    ld
        A file of genotypes; a name with ``{chromosome}`` in it, for one per chromosome; or a folder of LD blocks.
    workers, scheduler
        The number of local processes; or the address of a dask scheduler, or a dask client or cluster.
    time_limit
        Seconds, after which a locus is stopped and listed as failed.
    overwrite
        Discard whatever scan is in the folder. Otherwise one with other inputs or settings is an error.
    report, genes
        Whether to write ``report.html``, and a GTF or BED file of genes to draw in it.
    all_variants
        Write every variant to ``variants.tsv``, and not only those that matter.
    progress
        Called with the number of loci done, and the number in all.
    p_threshold, window_bp, max_width_bp, keep_mhc
        Leads have p below the threshold (5e-8), and a window of 1.5 Mb on each side. Merged windows are shrunk to 6 Mb.
    regions
        A BED file of the loci, in place of those.
    phenotypes, covariates, covariate_names, sample_map
        Molecular traits and covariates of the genotyped people, as for :func:`read_individuals`.
    trait_positions, cis_window_bp
        A table of where each trait lies, and the reach of its locus on each side (1 Mb).
    count_prior, effect_prior, coverage, engine, seed
        As for :func:`finemap`. Either prior may be ``"learned"``, which takes a first pass under the default.
    background
        As for :func:`finemap`, but ``"estimate"`` gives all the loci of a single study one estimate.
    annotations
        BED files, tables by variant (FILE or FILE:COLUMN,...) and ``"distance"``, from which to learn prior weights.
    r, sensitivity
        The shape of the default piMOM prior, and whether to try each locus under other priors.
    ancestries, names, sharing, presence, trait_correlation
        For a joint scan: whether its studies are ancestries, not traits. The rest are as for :func:`finemap_traits`
        and :func:`finemap_ancestries`, but the default correlation is estimated once, from the whole genome.
    options
        The rest are as for :func:`read_locus`.
    """
    running: dict[str, Any] = {"workers": workers, "scheduler": scheduler, "time_limit": time_limit}
    check_running(**running)
    running["progress"] = progress
    learning = [name for name in ("count_prior", "effect_prior") if _is_learned(options.get(name))]
    if "effect_prior" in learning and isinstance(sumstats, list | tuple) and len(sumstats) > 1:
        raise InputError("A joint scan cannot learn τ. Learn it from each study's own scan, or give a number.")
    with locked(out):
        if not learning:
            plan = plan_scan(sumstats, ld, out, overwrite=overwrite, **options)
            run_scan(plan, **running)
            return merge_scan(plan, report=report, genes=genes, all_variants=all_variants)
        defaults = {name: value for name, value in options.items() if name not in learning}
        first = scan(sumstats, ld, Path(out) / FIRST_PASS, overwrite=overwrite, report=False, **running, **defaults)
        prior = LEARNED if "count_prior" in learning else first.plan.settings.count_prior
        running |= {"overwrite": overwrite, "report": report, "genes": genes, "all_variants": all_variants}
        return reprior_scan(first.folder, prior, out, learn_tau="effect_prior" in learning, **running)


def reprior_scan(
    folder: Folder,
    prior: CountPrior | str | ArrayLike,
    out: Folder,
    *,
    learn_tau: bool = False,
    overwrite: bool = False,
    report: bool = True,
    genes: Folder | None = None,
    all_variants: bool = False,
    **running: Any,
) -> Scan:
    """Put a whole scan under another count prior, or under the ``"learned"`` one, as a new scan in ``out``.

    Each locus is reweighted if its samples allow, and otherwise fitted again, for which the LD must be in place.
    With ``learn_tau``, all are fitted again under the learned τ. The other arguments are those of :func:`scan`.
    """
    check_running(**running)
    origin, target = load_scan(folder), Path(os.path.abspath(out))
    if target.resolve() == origin.folder.resolve():
        raise InputError(f"{out} holds the scan that is to be read. Choose another folder.")
    record = _record_under(origin, prior, learn_tau)
    record["origin"]["folder"] = os.path.relpath(origin.folder.resolve(), target.resolve())

    def lay_out(work: Path) -> dict[str, Any]:
        shutil.copytree(origin.plan.work, work, ignore=shutil.ignore_patterns(*RESULT_FOLDERS), dirs_exist_ok=True)
        return record

    with locked(target):
        make_ready(target, overwrite)
        resume = is_scan(target) and not overwrite and resumable(Plan.load(target), record)
        plan = Plan.load(target) if resume else new_plan(target, lay_out)
        run_scan(plan, **running)
        return merge_scan(plan, report=report, genes=genes, all_variants=all_variants)


def _is_learned(prior: Any) -> bool:
    return isinstance(prior, str) and prior.lower() == LEARNED


def _record_under(origin: Scan, prior: Any, learn_tau: bool) -> dict[str, Any]:
    """The plan of ``origin`` with other priors. One that could not be learned stays as it was, with a warning."""
    settings, warnings = origin.plan.settings, list(origin.plan.record["warnings"])
    learned = origin.learned_count_prior if _is_learned(prior) else None
    if _is_learned(prior) and learned is None:
        warnings.append(
            Doubt("No locus could inform a learned count prior, so the count prior stays as it was.", "count_prior")
        )
    else:
        settings = replace(settings, count_prior=learned or as_count_prior(prior))
    if (learned or learn_tau) and (caution := few_loci(origin.summary["learned"]["n_loci"])):
        warnings.append(Doubt(caution, "count_prior" if learned else "effect_prior"))
    factor = (origin.summary["learned"]["tau"] or {}).get("factor") if learn_tau else None
    if factor:
        settings = replace(settings, tau_factor=settings.tau_factor * factor)
    elif learn_tau:
        warnings.append(Doubt("The study does not determine τ, so it stays as it was.", "effect_prior"))
    priors: dict[str, Any] = {"count_prior": settings.count_prior, "tau_factor": settings.tau_factor}
    return origin.plan.record | {
        "version": __version__,
        "format": FORMAT_VERSION,
        "settings": of_all_studies([replace(study.settings, **priors).record() for study in origin.plan.studies]),
        "count_prior_learned": learned is not None,
        "warnings": [doubt.record for doubt in ranked([*warnings, *settings.count_prior.warnings])],
        "origin": {"id": origin.plan.record["id"], "refit": bool(factor)},
    }
