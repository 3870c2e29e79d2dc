"""Make a scan's plan, or take up the one in the folder if its inputs and settings are the same."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from finelocus import __version__
from finelocus.doubts import ranked
from finelocus.errors import InputError
from finelocus.io.coloc_store import STORE
from finelocus.io.output import FORMAT_VERSION, PARTIAL, SUMMARY, check_folder, json_text, workspace, write_whole
from finelocus.io.text import plain_name
from finelocus.pipeline.background import shared_background
from finelocus.pipeline.from_phenotypes import lay_out_phenotypes
from finelocus.pipeline.from_statistics import lay_out_statistics
from finelocus.pipeline.genome import genomes_of, stamped
from finelocus.pipeline.lock import locked
from finelocus.pipeline.plan import PLAN, RESULT_FOLDERS, STATE, Folder, Paths, Plan, is_scan, region_of
from finelocus.pipeline.set_aside import prior_files, set_aside
from finelocus.pipeline.settings import ScanSettings, ScanStudy, by_study, of_all_studies
from finelocus.prepare.provenance import describe_input
from finelocus.priors.count import CountPrior
from finelocus.priors.sharing import PatternPrior
from finelocus.saving.records import REPORT
from finelocus.saving.write import JOINT_TABLES, TABLES

KIND = "scan"
OUTPUTS = (
    *(f"{name}.tsv" for name in ("loci", *TABLES, *JOINT_TABLES, "unmapped", "learned_prior", "enrichment")),
    STORE,
    REPORT,
)
FILES = ("phenotypes", "covariates", "sample_map", "trait_positions", "regions", "keep", "ld_variants")
MAX_STUDIES = 100


def plan_scan(sumstats: Paths | None, ld: Paths, out: Folder, *, overwrite: bool = False, **options: Any) -> Plan:
    """Read the study once and choose its loci, but fit none. The arguments are those of :func:`finelocus.scan`."""
    studies, folder = _studies({"sumstats": sumstats, "ld": ld} | options), Path(os.path.abspath(out))
    with locked(folder):
        return _planned(studies, folder, overwrite)


def _studies(options: dict[str, Any]) -> list[ScanStudy]:
    count = len(options["sumstats"]) if isinstance(options["sumstats"], list | tuple) else 1
    if not 1 <= count <= MAX_STUDIES:
        raise InputError(f"There are {count:,} files of statistics. Give from 1 to {MAX_STUDIES}.")
    each = by_study(options, count)
    files = [_paths({role: own.pop(role, None) for role in ("sumstats", "ld", *FILES)}) for own in each]
    names = _names(options.get("names"), files, each)
    shared: dict[str, Any] = {"names": names}
    if options.get("count_prior") is None:
        of_traits = count > 1 and not options.get("ancestries")
        shared["count_prior"] = count_prior_for_traits(count, options.get("sharing")) if of_traits else "poisson:1"
    labels: Sequence[str | None] = [None] if count == 1 else names
    return [
        ScanStudy(name, paths, ScanSettings.from_keywords(own | shared))
        for name, paths, own in zip(labels, files, each, strict=True)
    ]


def count_prior_for_traits(count: int, sharing: float | None) -> CountPrior:
    """It gives each trait a Poisson(1) count."""
    return CountPrior.poisson(count / PatternPrior.for_traits(count, 0.2 if sharing is None else sharing).mean_size)


def _names(given: Sequence[str] | None, files: list[dict[str, str]], each: list[dict[str, Any]]) -> list[str]:
    if len(files) == 1 and not given:
        return []
    if given:
        if isinstance(given, str) or not 1 < len(files) == len(given) == len(set(given)):
            raise InputError("Names are for a joint scan. Give a different one for each file of statistics, or none.")
        return list(map(str, given))
    stems = [Path(plain_name(Path(own["sumstats"]))).stem for own in files]
    names = [own.get("trait") or stem for own, stem in zip(each, stems, strict=True)]
    return names if len(set(names)) == len(names) else [f"{stem}_{number}" for number, stem in enumerate(stems, 1)]


def _planned(studies: list[ScanStudy], folder: Path, overwrite: bool) -> Plan:
    make_ready(folder, overwrite)
    files = list(dict.fromkeys(pair for study in studies for pair in study.files.items()))
    files += prior_files(studies[0].settings)
    if clash := next((path for _, path in files if path in {str(folder / name) for name in OUTPUTS}), None):
        raise InputError(f"{clash} is an input, and would be overwritten. Choose another folder.")
    genomes = genomes_of(studies)
    for study, genome in zip(studies, genomes, strict=True):
        if not genome.blocks:
            with study.named_in_errors():
                genome.any_source()
    request: dict[str, Any] = {
        "version": __version__,
        "format": FORMAT_VERSION,
        "settings": of_all_studies([study.settings.record() for study in studies]),
        "files": of_all_studies([study.files for study in studies]),
        "inputs": [_described(role, path) for role, path in files if role not in ("ld", "keep")],
    }

    def ld_inputs(loci: pl.DataFrame) -> list[dict[str, Any]]:
        regions = list(map(region_of, loci.filter(pl.col("skip").is_null()).iter_rows(named=True)))
        return [stamped(file) for genome in dict.fromkeys(genomes) for file in genome.describe(regions)]

    if is_scan(folder) and not overwrite:
        old = Plan.load(folder)
        now = request | {"ld_inputs": ld_inputs(old.loci)}
        if resumable(old, now, more_ld_allowed=any(genome.per_chromosome for genome in genomes)):
            return _commit(Plan(folder, old.record | now))

    def lay_out(work: Path) -> dict[str, Any]:
        (work / "batches").mkdir()
        first = studies[0]
        if "phenotypes" in first.files:
            layout = lay_out_phenotypes(first.files, first.settings, genomes[0], work)
        else:
            layout = lay_out_statistics(studies, genomes, work)
        kept = set_aside(studies, genomes[0], layout, work)
        tables = {name: part for name, part in vars(layout).items() if isinstance(part, pl.DataFrame)}
        for name, table in tables.items():
            table.write_parquet(work / f"{name}.parquet")
        facts = {name: part for name, part in vars(layout).items() if name not in tables}
        facts["warnings"] = [doubt.record for doubt in ranked([*layout.warnings, *first.settings.count_prior.warnings])]
        return request | facts | kept | {"ld_inputs": ld_inputs(layout.loci), "origin": None}

    return new_plan(folder, lay_out, lambda plan: {"background": shared_background(plan, genomes[0])})


def make_ready(folder: Path, overwrite: bool) -> None:
    """Check that the results will overwrite nothing else, nor a table that has been edited."""
    for partial in folder.glob(f"{PARTIAL}*") if is_scan(folder) else ():
        # A merge that was killed between removing the old summary and bringing in the new one.
        if not (folder / SUMMARY).exists() and (partial / SUMMARY).exists() and any(partial.glob(f"*/{SUMMARY}")):
            os.replace(partial / SUMMARY, folder / SUMMARY)
    check_folder(folder, KIND, OUTPUTS, overwrite=overwrite)


def clear_partial(*folders: Path) -> None:
    """Remove what a killed run was writing."""
    for partial in (path for folder in folders for path in folder.glob(f"{PARTIAL}*")):
        shutil.rmtree(partial) if partial.is_dir() else partial.unlink()


def resumable(old: Plan, new: Mapping[str, Any], *, more_ld_allowed: bool = False) -> bool:
    """Whether the plan serves the new request. If it does not, and it has results, refuse to discard them."""
    change = _difference(old.record, new, more_ld_allowed)
    if change and (any(old.work.glob("fits/*.zip")) or any(old.work.glob("even/*.npz"))):
        raise InputError(
            f"{old.folder} holds the results of another scan: {change}. "
            "Choose another folder, or discard them with --overwrite."
        )
    return change is None


def new_plan(
    folder: Path,
    lay_out: Callable[[Path], dict[str, Any]],
    from_loci: Callable[[Plan], dict[str, Any]] = lambda plan: {},
) -> Plan:
    """Fill a working folder with ``lay_out``, which returns the plan's record. Only then is any older plan removed.

    ``from_loci`` adds to the record whatever needs the loci themselves, before the plan can be run.
    """
    state = folder / STATE
    with workspace(state) as temporary:
        (work := temporary / "plan").mkdir()
        record = lay_out(work)
        for name in RESULT_FOLDERS:
            (work / name).mkdir(exist_ok=True)
        plan = Plan(folder, record | {"id": hashlib.sha256(json_text(record).encode()).hexdigest()[:16]})
        (state / PLAN).unlink(missing_ok=True)
        for older in state.glob("plan-" + "[0-9a-f]" * 16):
            shutil.rmtree(older)
        work.rename(plan.work)
        for name in (*OUTPUTS, SUMMARY):  # make_ready has shown that they may go
            (folder / name).unlink(missing_ok=True)
    return _commit(Plan(folder, plan.record | from_loci(plan)))


def _commit(plan: Plan) -> Plan:
    state, text = plan.folder / STATE, json_text(plan.record).encode()
    clear_partial(state)
    if not is_scan(plan.folder) or (state / PLAN).read_bytes() != text:
        write_whole(state / PLAN, text)
    return Plan.load(plan.folder)


def _paths(given: Mapping[str, Any]) -> dict[str, str]:
    if (given["sumstats"] is None) == (given["phenotypes"] is None):
        raise InputError("Give a file of summary statistics, or --phenotypes, but not both.")
    if given["ld"] is None:
        raise InputError("The LD is missing. Give --ld: genotypes, a file per chromosome, or a folder of blocks.")
    if given["phenotypes"] is None and (given["covariates"] or given["sample_map"]):
        raise InputError("--covariates and --sample-map go with --phenotypes. Leave them out with summary statistics.")
    if given["regions"] and given["trait_positions"]:
        raise InputError("--regions and --trait-positions both define the loci. Give one of them.")
    for role, path in given.items():
        if not isinstance(path, str | os.PathLike | None):
            raise InputError(f"{role} is a {type(path).__name__}, but a scan's workers need files. Give a path.")
    return {role: os.path.abspath(path) for role, path in given.items() if path is not None}


def _described(role: str, path: str) -> dict[str, Any]:
    try:
        return stamped(describe_input(role, path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _order(plan: Mapping[str, Any]) -> list[str]:
    """The files of a joint scan, study by study."""
    checksums = {file["path"]: file["sha256"] for file in plan["inputs"]}
    listed = (paths for paths in plan["files"].values() if isinstance(paths, list))
    return [checksums.get(path, str(path)) for paths in listed for path in paths]


def _difference(old: Mapping[str, Any], new: Mapping[str, Any], more_ld_allowed: bool) -> str | None:
    """The first thing that could change a result. A file may move, if its content stays."""
    if (old["version"], old.get("format")) != (new["version"], new["format"]):
        return f"it was made by another version of finelocus ({old['version']})"
    for name, value in new["settings"].items():
        if old["settings"].get(name) != value:
            return f"{name} was {old['settings'].get(name)}, and is now {value}"
    if roles := old["files"].keys() ^ new["files"].keys():
        return f"only one of the two has a file of {min(roles).replace('_', ' ')}"
    if (old["origin"] or {}).get("id") != (new.get("origin") or {}).get("id"):
        return "the two do not start from the same earlier scan"
    if _order(old) != _order(new) and sorted(_order(old)) == sorted(_order(new)):
        return "its studies had their files in another order"
    for group in ("inputs", "ld_inputs"):
        before, now = ({(f["role"], f["sha256"], f.get("modified")): f for f in plan[group]} for plan in (old, new))
        added, gone = [now[k] for k in now if k not in before], [before[k] for k in before if k not in now]
        if gone or (added and not (more_ld_allowed and group == "ld_inputs")):
            return f"{added[0]['path']} is not the file that it read" if added else f"{gone[0]['path']} is gone"
    return None
