"""Decide which column of a file plays which role."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import polars as pl

from finelocus.doubts import Doubt
from finelocus.errors import InputError
from finelocus.io.sumstats import formats
from finelocus.io.sumstats.derived import derived_columns
from finelocus.io.sumstats.formats import ALIASES, ALLELE_PAIRS, Format, key
from finelocus.io.sumstats.metadata import Metadata, build_named, read_metadata
from finelocus.io.sumstats.sources import Source, column
from finelocus.io.text import MISSING

_EFFECTS = ("beta", "odds_ratio", "z")
# Naming one of a group sets aside the others that would have been found by name.
_RIVALS = (("beta", "odds_ratio"), ("p", "neg_log10_p"), ("n", "n_effective", "n_effective_half"))
_SYNONYMS = {"id": "variant_id", "chr": "chromosome", "pos": "position", "or": "odds_ratio", "eaf": "frequency"}


@dataclass
class Columns:
    """A file's columns by role, with what should be said about the choice."""

    source: Source
    format: Format
    metadata: Metadata
    by_key: dict[str, str]
    roles: dict[str, list[str]] = field(default_factory=dict)  # best first
    named: set[str] = field(default_factory=set)  # roles that the user set
    analysis: str | None = None  # the population or sample taken, of several side by side
    effect_allele_known: bool = True
    effect_allele_stated: bool = True
    alternative_positions: tuple[str, ...] = ()
    build: str | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    _numbers: dict[str, pl.Expr] = field(default_factory=dict)

    def find(self, keys: str) -> list[str]:
        """The file's columns that have one of these keys."""
        return [self.by_key[name] for name in keys.split() if name in self.by_key]

    def has(self, *roles: str) -> bool:
        return any(self.roles.get(role) for role in roles)

    def name(self, role: str) -> str:
        return self.roles[role][0]

    def text(self, role: str) -> pl.Expr:
        return text_of(self.name(role)) if self.has(role) else pl.lit(None, pl.String)

    def number(self, role: str) -> pl.Expr:
        return self.number_in(self.name(role)) if self.has(role) else pl.lit(None, pl.Float64)

    def number_in(self, name: str) -> pl.Expr:
        """A column as numbers, allowing for marks between thousands and for a typeset minus sign."""
        if name not in self._numbers:
            is_grouped = self.source.head[name].str.contains(r"^[1-9]\d{0,2}([,\s']\d{3})+(\.\d+)?$").any()
            text = column(name).str.replace_all(r"[,\s']", "") if is_grouped else column(name)
            if self.source.head[name].str.contains("−").any():
                text = text.str.replace_all("−", "-")
            self._numbers[name] = text.cast(pl.Float64, strict=False).fill_nan(None)
        return self._numbers[name]

    def sample(self, name: str) -> pl.Series:
        """The values of a column in the file's first rows, where not missing."""
        values = self.source.head[name]
        return values.filter(~values.is_in(MISSING))

    def refuse(self, cause: str, role: str) -> InputError:
        return InputError(f"{self.source.name}: {cause}. {remedy(role)}")

    def lacks(self, what: str, role: str) -> InputError:
        names = self.source.names
        return self.refuse(f"no {what} among the columns {', '.join(names[:30])}{', …' * (len(names) > 30)}", role)


def remedy(role: str) -> str:
    return f'Name the column with --column {role}=NAME (Python: columns={{"{role}": NAME}}).'


def text_of(name: str) -> pl.Expr:
    return pl.when(~column(name).is_in(MISSING)).then(column(name))


def look_up(source: Source, name: str) -> str:
    """Return the file's spelling of a column that the user named."""
    for same in (str, str.lower, key):
        if found := [candidate for candidate in source.names if same(candidate) == same(name)]:
            return found[0]
    raise InputError(f"{source.name} has no column {name!r}. Choose from: {', '.join(source.names[:60])}.")


def choose_columns(source: Source, named: Mapping[str, str | None], trait: str | None) -> Columns:
    chosen = _check_named(source, named)
    by_key = _by_key(source.names)
    analysis = source.sample or _choose_analysis(source, by_key, trait, effect_named=bool(chosen.keys() & _EFFECTS))
    if analysis and not source.sample:
        by_key |= _of_analysis(source.names, analysis)
    for name in chosen.get("beta", []):  # naming beta_EUR brings low_confidence_EUR with it
        flags = _of_analysis(source.names, name.partition("_")[2] or name)
        by_key |= {flag: flags[flag] for keys, _, _ in formats.FAILURES for flag in keys.split() if flag in flags}
    if derived := derived_columns(by_key):
        source.derive(dict(derived.values()))
        by_key |= {name_key: name for name_key, (name, _) in derived.items()}
    columns = Columns(source, formats.recognise(by_key), read_metadata(source), by_key, analysis=analysis)
    if not source.has_header and not chosen:
        _take_id_and_z(columns)
    else:
        columns.roles = {role: columns.find(columns.format.columns.get(role, keys)) for role, keys in ALIASES.items()}
    if source.sample:  # a GWAS-VCF's sample size is SS or NS, by its version
        columns.roles["n"].sort(key=lambda name: columns.sample(name).is_empty())
    for role in chosen:
        columns.roles |= {rival: [] for rivals in _RIVALS if role in rivals and chosen[role] for rival in rivals}
    _choose_conditional(columns, chosen)
    columns.roles |= chosen
    columns.named = set(chosen)
    columns.notes.append(f"Read {source.name} as {columns.format.name}.")
    if analysis:
        columns.notes.append(f"Took the statistics of {analysis}.")
    if analysis and trait is None and not source.sample and analysis.lower() in formats.COMBINED_ANALYSES:
        columns.warnings.append(
            Doubt(
                f"Took the meta-analysis {analysis} from {source.name}. If it mixes ancestries, no one LD source "
                "fits it: choose a population with --trait.",
                "analysis",
            )
        )
    _refuse_repeats(columns)
    _choose_positions(columns)
    _choose_alleles(columns)
    return columns


def _check_named(source: Source, named: Mapping[str, str | None]) -> dict[str, list[str]]:
    chosen = {}
    for given, name in named.items():
        role = _SYNONYMS.get(given.lower(), given.lower().replace("-", "_"))
        if role not in ALIASES:
            raise InputError(f"{given!r} is not a column that finelocus reads. Choose from: {', '.join(ALIASES)}.")
        chosen[role] = [] if name is None or name.lower() in ("", "none") else [look_up(source, name)]
    return chosen


def _by_key(names: Iterable[str]) -> dict[str, str]:
    return {formats.bare_key(name): name for name in reversed(list(names))}


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", name.lower())


def _of_analysis(names: Iterable[str], analysis: str) -> dict[str, str]:
    """Key the columns of one analysis as if they stood alone: for "EUR", se_EUR is "se"."""
    label, found = _words(analysis), {}
    for name in names:
        words = _words(name)
        if words[-len(label) :] == label:
            found["".join(words[: -len(label)])] = name
        elif words[: len(label)] == label:
            found["".join(words[len(label) :])] = name
    return found


def _choose_analysis(source: Source, by_key: dict[str, str], trait: str | None, effect_named: bool) -> str | None:
    """Choose among sets of columns such as beta_EUR, se_EUR and beta_AFR, se_AFR."""
    effect = r"(?:beta|b|effect|or|z|zscore)"
    matches = (re.fullmatch(rf"(?i){effect}[_. ](.*\w.*)|(.*\w.*)[_. ]{effect}", name) for name in source.names)
    labels = dict.fromkeys(match[1] or match[2] for match in matches if match)
    companions = {name for role in ("se", "p", "neg_log10_p", "z") for name in ALIASES[role].split()}
    analyses = {
        key(label): label for label in labels if key(label) and companions & _of_analysis(source.names, label).keys()
    }
    if trait is not None and key(trait) in analyses:
        return analyses[key(trait)]
    if not analyses or effect_named or any(name in by_key for role in _EFFECTS for name in ALIASES[role].split()):
        return None
    if "hmbeta" in by_key or "hmoddsratio" in by_key:
        return None
    usual = [analyses[key(name)] for name in formats.COMBINED_ANALYSES if key(name) in analyses]
    has_traits = any(name in by_key for name in ALIASES["trait"].split())
    if (trait is not None and not has_traits) or (len(analyses) > 1 and not usual):
        raise InputError(f"{source.name} has statistics for {', '.join(analyses.values())}. Choose one with --trait.")
    return (usual or list(analyses.values()))[0]


def _choose_conditional(columns: Columns, chosen: dict[str, list[str]]) -> None:
    """Conditional results beside marginal ones are used if their effect is named, and then never mixed with those."""
    for beta, se, p in formats.CONDITIONAL:
        if not (found := columns.find(beta)) or not columns.find(se):
            continue
        if chosen.get("beta") == found[:1]:
            marginal = ("z", "neg_log10_p", "chi_square", "score", "ci_lower", "ci_upper")
            columns.roles |= {role: [] for role in marginal} | {"se": columns.find(se), "p": columns.find(p)}
        elif not chosen.keys() & _EFFECTS:
            columns.warnings.append(
                Doubt(
                    f"{columns.source.name} also has conditional effects, in {found[0]}. The marginal ones were used. "
                    f"If {found[0]} is the result you mean, as it is from mtCOJO, give --column beta={found[0]}; "
                    "effects that are conditional on nearby variants do not fit the LD.",
                    "analysis",
                )
            )


def _take_id_and_z(columns: Columns) -> None:
    names = list(columns.source.names)
    if len(names) > 2:
        raise InputError(
            f"{columns.source.name} has {len(names)} columns and no header. Add one, or name the columns by number, "
            "as in --column variant_id=column_1 --column z=column_2."
        )
    columns.format = formats.ID_AND_Z
    columns.roles = {"variant_id": names[:-1], "z": names[-1:]}


def _refuse_repeats(columns: Columns) -> None:
    head = columns.source.head
    for role in (*_EFFECTS, "se", "effect_allele", "position"):
        if columns.has(role) and role not in columns.named:
            name = columns.name(role)
            twins = [other for other in head.columns if other.lower() in (name.lower(), f"{name.lower()} (2)")]
            if not head[name].equals(head[twins[-1]]):
                raise columns.refuse(f"two columns, {name!r} and {twins[-1]!r}, could be the {role}", role)


def _on_builds(columns: Columns, role: str) -> dict[str, str]:
    """Find columns such as POS19, bp_hg38 or hg19chrc, with the build of each."""
    stem = "|".join(ALIASES[role].split()) + "|chrc" * (role == "chromosome")
    found = {}
    for name in columns.source.names:
        match = re.fullmatch(rf"(?:{stem})(\D*\d\d)|(\D*\d\d)(?:{stem})", key(name))
        if match and (build := build_named(match[1] or match[2])):
            found[name] = build
    return found


def _choose_positions(columns: Columns) -> None:
    builds = _on_builds(columns, "position")
    if not columns.has("chromosome") and "chromosome" not in columns.named:
        builds |= (chromosomes := _on_builds(columns, "chromosome"))
        columns.roles["chromosome"] = list(chromosomes)[:1]
    if "position" not in columns.named and "position" not in columns.format.columns:
        candidates = [*columns.roles.get("position", []), *_on_builds(columns, "position")]
        columns.roles["position"], columns.alternative_positions = candidates[:1], tuple(candidates[1:])
    stated = [builds.get(columns.name(role)) for role in ("position", "chromosome") if columns.has(role)]
    columns.build = next(filter(None, [*stated, columns.metadata.build, columns.format.build]), None)


def _choose_alleles(columns: Columns) -> None:
    if not columns.has("effect_allele", "variant") and "effect_allele" not in columns.named:
        _choose_allele_pair(columns)
    elif "effect_allele" not in columns.named:
        columns.effect_allele_known = columns.format.effect_allele_known
        columns.effect_allele_stated = not (columns.format.by_convention and "effect_allele" in columns.format.columns)
    if columns.has("effect_allele"):
        effect = columns.name("effect_allele")
        if not columns.roles.get("other_allele") or columns.name("other_allele") == effect:
            # The other allele is, row by row, whichever of these differs from the effect allele.
            others = [name for first, second, _ in ALLELE_PAIRS for name in columns.find(f"{second} {first}")]
            others = [*columns.find(ALIASES["effect_allele"]), *others] if "effect_allele" in columns.named else others
            columns.roles["other_allele"] = [
                name for name in others if name != effect and _holds_alleles(columns, name)
            ]
        if columns.effect_allele_known:
            columns.notes.append(f"The effect allele is {effect}.")
        else:
            columns.warnings.append(
                Doubt(
                    f"{columns.source.name} does not say which allele its effects refer to; {effect} was taken. "
                    f"If it is the other, every sign is reversed and the PIPs are the same. {remedy('effect_allele')}",
                    "direction",
                )
            )


def _choose_allele_pair(columns: Columns) -> None:
    for first, second, agreed in ALLELE_PAIRS:
        effect, other = columns.find(first), columns.find(second)
        if effect and (other or (agreed and not columns.find("allele2"))):
            if not agreed and first == "allele1":
                # A tool reports the frequency of the allele that it counts.
                ones, twos = (columns.find(formats.FREQUENCY_OF[alleles]) for alleles in ("a1 allele1", "a2 allele2"))
                agreed = bool(ones) != bool(twos)
                effect, other = (other, effect) if agreed and twos else (effect, other)
            if "other_allele" in columns.named and columns.roles["other_allele"] == effect[:1]:
                effect, agreed = other, True
            columns.roles["effect_allele"] = effect[:1]
            columns.roles["other_allele"] = columns.roles.get("other_allele") or other[:1]
            columns.effect_allele_known = agreed
            columns.effect_allele_stated = not columns.format.by_convention or "other_allele" in columns.named
            return
    if columns.has("other_allele"):
        raise columns.lacks("effect allele", "effect_allele")


def _holds_alleles(columns: Columns, name: str) -> bool:
    """GWAS-SSF's ref_allele holds "EA" or "OA"."""
    return not columns.sample(name).is_in(["EA", "OA"]).any()
