"""The coordinates and the people that a file states outside its rows."""

import re
from dataclasses import dataclass
from pathlib import Path

from finelocus.errors import InputError
from finelocus.io.sumstats.formats import BUILDS, key, without_count
from finelocus.io.sumstats.sources import Source
from finelocus.io.text import plain_name


@dataclass(frozen=True)
class Metadata:
    origin: str = ""
    build: str | None = None
    total: float | None = None
    cases: float | None = None
    controls: float | None = None
    binary: bool = False
    zero_based: bool = False


def read_metadata(source: Source) -> Metadata:
    if source.sample is not None:
        return _from_vcf_header(source)
    if source.path is not None:
        for name in (source.path.name, plain_name(source.path), f"{plain_name(source.path)}.gz"):
            if (companion := source.path.with_name(f"{name}-meta.yaml")).exists():
                return _from_yaml(companion)
    counts = dict(without_count(key(name)) for name in source.names)
    return Metadata("the names of the FRQ columns", cases=counts.get("frqa"), controls=counts.get("frqu"))


def build_named(text: str) -> str | None:
    """Return the build that a word such as "hg19" or "b38" stands for."""
    return next((build for build, pattern in BUILDS.items() if re.fullmatch(pattern, text.lower())), None)


def _build_within(text: str) -> str | None:
    match = re.search(r"(?i)(grch|hg|ncbi|b)\d\d", text)
    return build_named(match[0]) if match else None


def _from_vcf_header(source: Source) -> Metadata:
    contig = next((line for line in source.preamble if line.startswith("##contig")), "")
    # Version 1.0 describes a trait in a ##SAMPLE line, and later ones in a ##trait line.
    about = re.compile(rf'##(SAMPLE|trait)=<ID="?{re.escape(str(source.sample))}"?[,>]', re.IGNORECASE)
    line = next((line for line in source.preamble if about.match(line)), "")
    counts = {name: float(count) for name, count in re.findall(r'Total(Cases|Controls|Samples)="?(\d+)', line)}
    # A quantitative trait counts everybody as a control.
    cases = counts.get("Cases", 0)
    total = counts.get("Samples") or cases + counts.get("Controls", 0)
    binary = re.search(r'(?i)Type="?(binary|CaseControl)', line) is not None
    return Metadata(f"the {line.partition('=')[0]} line", _build_within(contig), total, cases, total - cases, binary)


def _from_yaml(path: Path) -> Metadata:
    import yaml

    try:
        study = yaml.safe_load(path.read_bytes()) or {}
        samples = study.get("samples") or [study]

        def total(name: str) -> float | None:
            counts = [sample.get(name) for sample in samples]
            return sum(map(float, counts)) if all(counts) else None

        build = _build_within(str(study.get("genome_assembly")))
        people, cases = total("sample_size"), total("case_count")
        controls = total("control_count") or (people - cases if people and cases else None)
        binary = any(sample.get("case_control_study") is True for sample in samples)
        zero_based = str(study.get("coordinate_system")).strip().startswith("0")
        return Metadata(path.name, build, people, cases, controls, binary, zero_based)
    except (yaml.YAMLError, AttributeError, TypeError, ValueError, OSError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path} is not valid GWAS-SSF metadata ({cause}). Mend it or move it away.") from error
