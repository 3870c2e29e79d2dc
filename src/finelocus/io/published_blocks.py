"""Turn published fine-mapping, whose rows may be many millions in any order, into blocks of neighbouring signals."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import polars as pl

from finelocus.analysis.coloc_pairs import WINDOW, overlapping
from finelocus.analysis.coloc_signals import MIN_MEMBER_PIP, SignalBlock
from finelocus.arrays import Floats, Integers
from finelocus.errors import InputError
from finelocus.io.coloc_store import BLOCK_VALUES
from finelocus.io.published import PublishedFiles, variants_named, windows_named

MIN_LOG_BF = 5.0  # at its best variant, for a column to be a signal where no credible set says so
IN_MEMORY = 1 << 28  # bytes, past which the Bayes factors wait in a temporary file
_RECORD = np.dtype([("variant", np.uint32), ("log_bf", np.float64)])
_LOCUS = ["trait", "region"]
_SIGNAL = [*_LOCUS, "signal"]
Key = tuple[str, str, int]


class PublishedSignals:
    """Reads the files once, and keeps the signals whose regions meet ``near``, or all if that is None."""

    def __init__(self, files: PublishedFiles, near: pl.DataFrame | None) -> None:
        self._files, self._near, self._path = files, near, files.paths[0]
        self._categories = pl.Categories.random()
        self._coded = pl.Series(dtype=pl.Categorical(self._categories))  # codes last as long as a series of them does
        self._spool = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self._runs: dict[Key, list[tuple[int, int]]] = defaultdict(list)
        self._top: dict[Key, float] = defaultdict(lambda: -np.inf)
        self._regions = [pl.DataFrame(schema={"chromosome": pl.String, "start": pl.Int64, "end": pl.Int64})]
        sets = files.sets
        self._listed = None if sets is None else set(sets.select(_SIGNAL).unique().rows())
        effects = [k for k in files.effects if sets is None or k in sets["signal"]]
        for chunk in files.factors(effects):
            self._keep(chunk, effects)
        self._members: pl.DataFrame | None
        self._signals, self._members = self._strong_columns() if sets is None else self._with_sets(sets)
        #: the chromosome, start and end of every region in the files
        self.regions = pl.concat(self._regions).unique()

    def _codes(self, names: pl.Series) -> np.ndarray:
        return names.cast(self._coded.dtype).to_physical().to_numpy()

    def _is_near(self, windows: pl.DataFrame) -> np.ndarray:
        self._regions.append(windows.select(WINDOW))
        return np.ones(len(windows), bool) if self._near is None else overlapping(windows, self._near)

    def _keep(self, chunk: pl.DataFrame, effects: list[int]) -> None:
        is_new = pl.any_horizontal(pl.col(_LOCUS).ne_missing(pl.col(_LOCUS).shift()))
        starts = chunk.select(is_new.arg_true()).to_series()
        if chunk.select(_LOCUS)[starts].is_duplicated().any():
            chunk = chunk.sort(_LOCUS)
            starts = chunk.select(is_new.arg_true()).to_series()
        loci, sizes = chunk.select(_LOCUS)[starts], np.diff(starts.to_numpy().astype(int), append=len(chunk))
        near = self._is_near(windows_named(loci["region"], self._path))
        if not near.all():
            chunk, loci, sizes = chunk.filter(near.repeat(sizes)), loci.filter(near), sizes[near]
        records, ends = np.empty(len(chunk), _RECORD), np.cumsum(sizes)
        records["variant"] = self._codes(chunk["variant"])
        for number in effects if len(chunk) else ():
            records["log_bf"] = values = chunk[str(number)].to_numpy()
            tops = np.fmax.reduceat(values, ends - sizes)
            for locus, end, size, top in zip(loci.rows(), ends.tolist(), sizes.tolist(), tops.tolist(), strict=True):
                if top == np.inf:
                    raise InputError(
                        f"{self._path}: {locus[0]} has an infinite Bayes factor. Remove that trait's rows."
                    )
                key = (locus[0], locus[1], number)
                if top > -np.inf and (self._listed is None or key in self._listed):
                    self._runs[key].append((self._spool.tell(), self._spool.write(records[end - size : end].tobytes())))
                    self._top[key] = max(self._top[key], top)

    def _strong_columns(self) -> tuple[pl.DataFrame, None]:
        schema = {"trait": pl.String, "region": pl.String, "signal": pl.Int64}
        signals = pl.DataFrame([key for key, top in self._top.items() if top >= MIN_LOG_BF], schema, orient="row")
        signals = signals.hstack(windows_named(signals["region"], self._path))
        return signals.with_columns(gene=pl.lit(None, pl.String), impure=False), None

    def _with_sets(self, sets: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        sites = variants_named(sets["variant"], self._files.paths[-1])
        members = sets.hstack(sites.select("chromosome", "position"))
        signals = members.group_by(_SIGNAL).agg(
            pl.min("gene", "chromosome"), pl.max("impure"), start=pl.min("position"), end=pl.max("position")
        )
        was_kept = np.array([key in self._runs for key in signals.select(_SIGNAL).rows()], bool)
        # Of a region that lies elsewhere only the set is known, and that lies elsewhere too.
        signals = signals.filter(self._is_near(signals) | was_kept)
        members = members.join(signals.select(_SIGNAL), on=_SIGNAL, how="semi")
        return signals, members.with_columns(code=self._codes(members["variant"]), sign=pl.col("effect").sign())

    def blocks(self) -> Iterator[SignalBlock]:
        """In genome order. They can be read once."""
        signals = self._signals.sort("chromosome", "start", *_SIGNAL)
        sizes = [sum(size for _, size in self._runs.get(key, ())) for key in signals.select(_SIGNAL).rows()]
        number = np.cumsum(np.array(sizes, int) // _RECORD.itemsize) // BLOCK_VALUES
        names = self._categories.to_series()
        with self._spool:
            for own in signals.with_columns(block=number).partition_by("chromosome", "block"):
                yield self._block(own.with_row_index("owner"), names)

    def _records(self, key: Key) -> np.ndarray:
        parts = []
        for start, size in self._runs.get(key, ()):
            self._spool.seek(start)
            parts.append(self._spool.read(size))
        records = np.frombuffer(b"".join(parts), _RECORD)
        return records if (finite := np.isfinite(records["log_bf"])).all() else records[finite]

    def _block(self, signals: pl.DataFrame, names: pl.Series) -> SignalBlock:
        keys = signals.select(_SIGNAL).rows()
        records = [self._records(key) for key in keys]
        lacking = np.zeros(len(keys), bool)
        if self._members is None:
            members = pl.concat(_likely(owner, own) for owner, own in enumerate(records))
        else:
            members = self._members.join(signals.select(*_SIGNAL, "owner"), on=_SIGNAL).sort("owner", "variant")
            members = members.select("owner", "code", "pip", "sign")
            edges = np.searchsorted(members["owner"].to_numpy(), np.arange(len(keys) + 1))
            listed = np.empty(len(members), _RECORD)
            listed["variant"], listed["log_bf"] = members["code"], np.log(members["pip"].to_numpy() + 1e-300)
            for owner, key in enumerate(keys):
                # A file that has been cut short may keep a signal's column without the variants that are the signal.
                own = listed[edges[owner] : edges[owner + 1]]
                if self._top[key] < MIN_LOG_BF and not np.isin(own["variant"], records[owner]["variant"]).any():
                    records[owner], lacking[owner] = own, True
        owners = np.arange(len(keys)).repeat([len(own) for own in records])
        code, log_bf = (np.concatenate([own[field] for own in records]) for field in ("variant", "log_bf"))
        used = np.zeros(len(names), bool)
        used[code], used[members["code"].to_numpy()] = True, True
        row, codes = np.empty(len(names), np.int64), np.flatnonzero(used)
        row[codes] = np.arange(len(codes))
        variants = variants_named(names.gather(codes), self._path)
        members = members.with_columns(
            pl.col("owner").cast(pl.Int64), pl.col("sign").fill_nan(0).fill_null(0).cast(pl.Int8)
        )
        members = members.with_columns(row=row[members["code"].to_numpy()])
        leads = members.hstack(variants[members["row"]]).sort("owner", -pl.col("pip"), "position", "variant_id")
        signals = signals.with_columns(
            locus="region",
            lead=leads.unique("owner", keep="first", maintain_order=True)["variant_id"],
            probability=pl.lit(None, pl.Float64),
            has_bayes_factors=~lacking,
            doubt=pl.when("impure").then(pl.lit("has a set of low purity")),
        )
        return SignalBlock.of(variants, signals, (owners, row[code], log_bf), members)


def _likely(owner: int, records: np.ndarray) -> pl.DataFrame:
    """A signal's likely variants, from its Bayes factors alone."""
    code: Integers
    code, first = np.unique(records["variant"], return_index=True)
    pip: Floats = np.exp(records["log_bf"][first] - records["log_bf"].max())
    pip /= np.sort(pip).sum()
    likely = pip >= min(MIN_MEMBER_PIP, pip.max())
    return pl.DataFrame({"owner": owner, "code": code[likely], "pip": pip[likely], "sign": 0.0})
