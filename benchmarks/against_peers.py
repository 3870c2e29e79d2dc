"""CPU time per locus against susieR, finimom and pysusie, and from a bed file against PLINK followed by susieR."""

import os
import runpy
import shutil
import subprocess
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from itertools import islice, product
from pathlib import Path

import numpy as np
from measure import FINELOCUS, N, best_of, cost_of, cpu_seconds, fitted, gwas_locus, heading, row

import finelocus as fl

SCRIPT = Path(__file__).with_name("peers.R")
PANEL = Path(__file__).resolve().parents[2] / "shared" / "panel"
COLUMNS = "Work", "Loci", "Peer", "Ours: median, mean (ms)", "Peer (ms)", "Ratio of medians", "Of totals"


@dataclass(frozen=True)
class Package:
    """An R package, in one of R's library folders."""

    rscript: str
    library: str
    name: str

    def run(self, *arguments) -> subprocess.CompletedProcess:
        command = [self.rscript, SCRIPT, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"R_LIBS": self.library})

    @property
    def version(self) -> str:
        done = self.run("version", self.name)
        return "" if done.returncode else done.stdout.strip().splitlines()[-1]

    def seconds(self, method: str, files: list[Path], n: int = N) -> np.ndarray:
        """Empty if this version lacks the method."""
        done = self.run(method, n, *files)
        return np.array([] if done.returncode else [line for line in done.stdout.split() if line[0].isdigit()], float)


def installed(rscript: str | None, libraries: list[str], name: str) -> dict[str, Package]:
    packages = [Package(rscript, library, name) for library in ("", *libraries)] if rscript else []
    return {f"{name} {version}": package for package in packages if (version := package.version)}


def write_locus(path: Path, z: np.ndarray, ld: np.ndarray) -> Path:
    with path.open("wb") as file:
        z.tofile(file)
        ld.tofile(file)
    return path


def compare(work: str, loci, folder: Path, peers: list[tuple[str, Package, str]], python_peer=False, **origin) -> None:
    """``loci`` yields z, LD and n. Each locus is timed once, so that its matrix is not in the processor's cache."""
    ours, theirs, files = [], [], []
    for number, (z, ld, n) in enumerate(loci):
        files.append(write_locus(folder / f"{number}.bin", z, ld))
        ours.append(cpu_seconds(lambda z=z, ld=ld, n=n: fitted(z, ld, n, **origin)))
        if python_peer and find_spec("pysusie"):
            theirs.append(cpu_seconds(import_module("pysusie").susie_rss, z, ld, N))
    times = {label: package.seconds(method, files) for label, package, method in peers} | {"pysusie": np.array(theirs)}
    for label, seconds in times.items():
        if len(seconds):
            own = f"{1e3 * np.median(ours):.1f}, {1e3 * np.mean(ours):.1f}"
            other = f"{1e3 * np.median(seconds):,.0f}, {1e3 * seconds.mean():,.0f}"
            row(
                work,
                len(ours),
                label,
                own,
                other,
                f"{np.median(seconds) / np.median(ours):.0f}",
                f"{seconds.sum() / sum(ours):.0f}",
            )
    if not any(map(len, times.values())):
        row(work, len(ours), "none installed", f"{1e3 * np.median(ours):.1f}, {1e3 * np.mean(ours):.1f}", "", "", "")


def panel_loci(scenarios: tuple[str, ...], count: int):
    loci = runpy.run_path(str(PANEL / "panel.py"))["loci"]
    for scenario in scenarios:
        for locus in islice(loci(scenario), count):
            ld = locus.ld()
            np.fill_diagonal(ld, 1)
            yield locus.z, ld, locus.n


def per_locus(folder: Path, rscript: str | None, libraries: list[str], size: int, count: int) -> None:
    susies, finimoms = installed(rscript, libraries, "susieR"), installed(rscript, libraries, "finimom")
    plain = [(label, package, "susie") for label, package in susies.items()]
    heading("One locus", *COLUMNS)
    fitted(*gwas_locus(size, 10**6), reference_size=500)  # loads the kernels
    small = ((*gwas_locus(size, seed), N) for seed in range(count))
    compare(f"{size:,} variants", small, folder, plain + [(k, p, "finimom") for k, p in finimoms.items()], True)
    large = ((*gwas_locus(10 * size, seed), N) for seed in range(1 + count // 15))
    compare(f"{10 * size:,} variants", large, folder, plain, True)


def on_panel(folder: Path, rscript: str | None, libraries: list[str], count: int) -> None:
    if not PANEL.is_dir():
        return
    susies = installed(rscript, libraries, "susieR")
    heading("The accuracy panel", *COLUMNS)
    fitted(*gwas_locus(1000, 10**6), reference_size=500)
    compare("`gwas`", panel_loci(("gwas",), count), folder, [(k, package, "susie") for k, package in susies.items()])
    robust = [(f"{label}, robust", package, "robust") for label, package in susies.items()]
    compare("Imperfect LD", panel_loci(("reference", "flipped", "meta"), count), folder, robust, reference_size=500)


def on_whole_loci(folder: Path, rscript: str | None, libraries: list[str], count: int, peer_count: int) -> None:
    """From genotypes in memory, where susieR is given the matrix. It is slow, so it fits a few loci of each kind."""
    if not (wide := PANEL.with_name("wide")).is_dir():
        return
    validation = runpy.run_path(str(Path(__file__).parents[1] / "validation/wide.py"))
    heading("Whole loci", "Loci", "Number", "Median, mean, slowest (ms)", "Peer", "Its loci", "Its mean (s)", "Ratio")
    fitted(*gwas_locus(1000, 10**6), reference_size=500)
    susies, ours, files, matched = installed(rscript, libraries, "susieR"), [], [], []
    for cell, (kind, source) in enumerate(product(validation["KINDS"], ("exact", "unphased"))):
        for number, given in enumerate(validation["loci_of"](wide, kind, source, count)):
            ours.append(cpu_seconds(lambda g=given, s=source: fl.finemap(validation["as_locus"](wide, g, s)).signals))
            if susies and 0 <= number - cell * peer_count < peer_count:  # so that the regions take turns
                unit = validation["open_wide"](wide).standardised(given.genotypes)
                ld = (unit @ unit.T).astype(np.float64)
                np.fill_diagonal(ld, 1)
                files.append(write_locus(folder / f"wide{len(files)}.bin", given.z, ld))
                matched.append(ours[-1])
    own = len(ours), ", ".join(f"{1e3 * summary(ours):.0f}" for summary in (np.median, np.mean, np.max))
    for label, package in susies.items():
        seconds = package.seconds("susie", files, 400_000)
        ratios = f"{seconds.sum() / sum(matched):.0f} on those, {seconds.mean() / np.mean(ours):.0f} of the means"
        row("3 Mb", *own, label, len(seconds), f"{seconds.mean():.1f}", ratios)
    if not susies:
        row("3 Mb", *own, "none installed", "", "", "")


def from_bed(folder: Path, rscript: str | None, libraries: list[str], size: int, people: int) -> None:
    heading(
        f"From a bed file of {size:,} variants and {people:,} people to tables",
        "Route",
        "Seconds",
        "Peak MB",
        "Time over ours",
        "Memory over ours",
    )
    cost_of(*FINELOCUS, "simulate", "--out", folder / "bed", "--variants", size, "--people", people)
    sumstats, genotypes = folder / "bed/sumstats.tsv", folder / "bed/genotypes"
    ours = best_of(
        3, *FINELOCUS, "fit", sumstats, "--ld", genotypes, "--in-sample", "--no-report", "--out", folder / "fit"
    )
    row("finelocus", f"{ours.seconds:.2f}", f"{ours.megabytes:.0f}", "", "")
    if plink := shutil.which("plink1.9"):
        options = "--r", "square", "bin4", "--keep-allele-order", "--threads", 1
        matrix = cost_of(plink, "--bfile", genotypes, *options, "--out", folder / "plink")
        for label, package in installed(rscript, libraries, "susieR").items():
            files = sumstats, folder / "plink.ld.bin", folder / "susie.tsv"
            susie = cost_of(rscript, SCRIPT, "plink", people, *files, R_LIBS=package.library)
            seconds, megabytes = matrix.seconds + susie.seconds, max(matrix.megabytes, susie.megabytes)
            ratios = f"{seconds / ours.seconds:.1f}", f"{megabytes / ours.megabytes:.1f}"
            row(f"PLINK 1.9, then {label}", f"{seconds:.1f}", f"{megabytes:,.0f}", *ratios)
