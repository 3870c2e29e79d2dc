import csv
import errno
import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from finelocus import InputError
from finelocus.io.output import check_folder, column_types, json_text, read_table, staged, write_table

TEXTS = [
    *("=1+1", "+SUM(A1)", "-2+3", "@x", " =1", "\t=1", "a,=1", "a;@b", "NA", "", " ", "'", "'NA", "-", "^a.*$", "*"),
    *('"', '"=1"', 'a"b', "a\tb", "a\nb", "a\r\nb", "a\\tb", "a\\\tb", "\\", "\0", "τ", "#rs1", "null", "007"),
]


def test_text_and_numbers_come_back_unchanged(tmp_path):
    numbers = -np.exp(np.random.default_rng(0).normal(0, 200, len(TEXTS)))
    table = pl.DataFrame({"id": TEXTS, "z": numbers, "k": range(-5, len(TEXTS) - 5), "yes": numbers < -1})
    table = table.extend(table.clear(1)).with_columns(big=pl.lit(-np.inf), small=pl.lit(0.1, pl.Float32))
    write_table(table, tmp_path / "t.tsv")
    assert read_table(tmp_path / "t.tsv", column_types(table)).equals(table)


def test_no_cell_is_a_formula_and_every_row_is_one_line(tmp_path):
    write_table(pl.DataFrame({"=id": TEXTS, "z": -1.5}), tmp_path / "t.tsv")
    lines = (tmp_path / "t.tsv").read_text(encoding="utf-8").splitlines()
    assert [line.count("\t") for line in lines] == [1] * (len(TEXTS) + 1)
    cells = list(csv.reader(lines, delimiter="\t"))
    assert {z for _, z in cells[1:]} == {"-1.5"}
    assert [text for text, _ in cells if text.strip().startswith(tuple("=+-@")) or text == "NA"] == ["-"]
    assert '"a,=1"\t-1.5' in lines


def test_column_names_come_back_unchanged(tmp_path):
    names = [text for text in TEXTS if text not in ("*", "^a.*$")]  # polars takes these two for patterns
    write_table(pl.DataFrame({name: ["x"] for name in names}), tmp_path / "t.tsv")
    assert read_table(tmp_path / "t.tsv").columns == names


def test_empty_table_keeps_its_columns_and_nan_is_missing(tmp_path):
    table = pl.DataFrame({"id": [None], "z": [np.nan]}, schema={"id": pl.String, "z": pl.Float64})
    write_table(table, tmp_path / "t.tsv")
    assert (tmp_path / "t.tsv").read_text() == "id\tz\nNA\tNA\n"
    write_table(table.clear(), tmp_path / "t.tsv")
    assert read_table(tmp_path / "t.tsv", column_types(table)).equals(table.clear())


def test_a_column_of_lists_is_refused(tmp_path):
    with pytest.raises(InputError, match="column genes"):
        write_table(pl.DataFrame({"genes": [["A", "B"]]}), tmp_path / "t.tsv")


def test_json_is_strict():
    record = {"a": np.array([np.nan, 1.5]), "b": (np.inf, np.int64(2), np.True_)}
    assert json.loads(json_text(record)) == {"a": [None, 1.5], "b": [None, 2, True]}


def write(folder, kind="fit", **files):
    with staged(folder, kind) as stage:
        for name, content in files.items():
            stage.write(name, content)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_only_our_own_unchanged_stale_files_are_removed(tmp_path):
    write(tmp_path, a="1", stale="1", annotated="1")
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "annotated").write_text("mine")
    write(tmp_path, a="2")
    assert sorted(contents(tmp_path)) == ["a", "annotated", "notes", "summary.json"]
    assert (tmp_path / "a").read_text() == "2"


@pytest.mark.parametrize("name", ["a", "summary.json"])
def test_other_files_are_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("{}")
    for attempt in (lambda: check_folder(tmp_path, "fit", ["a"]), lambda: write(tmp_path, a="1")):
        with pytest.raises(InputError, match=f"{name} would be overwritten"):
            attempt()
    assert contents(tmp_path) == {name: b"{}"}


def test_results_of_another_kind_are_kept(tmp_path):
    write(tmp_path, "scan", a="1")
    with pytest.raises(InputError, match="results of a scan"):
        write(tmp_path, a="2")


@pytest.mark.parametrize("failing", range(8))
def test_a_failed_rename_leaves_the_earlier_results(tmp_path, monkeypatch, failing):
    write(tmp_path, a="1", b="1", stale="1")
    before, calls, replace = contents(tmp_path), iter(range(99)), os.replace

    def unreliable(source, target):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", unreliable)
    with pytest.raises(InputError, match="No space left"):
        write(tmp_path, a="2", b="2", new="2")
    assert contents(tmp_path) == before


def test_running_out_of_room_leaves_the_earlier_results(tmp_path):
    pytest.importorskip("resource")
    write(tmp_path, a="1")
    before = contents(tmp_path)
    script = (
        "import resource, sys, polars; from finelocus.io.output import staged\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))\n"
        "with staged(sys.argv[1], 'fit') as stage: stage.write('a', polars.DataFrame({'k': range(100_000)}))"
    )
    run = subprocess.run([sys.executable, "-B", "-c", script, tmp_path], capture_output=True, text=True)
    assert "InputError: Cannot write to" in run.stderr
    assert contents(tmp_path) == before


def test_checking_a_folder_leaves_nothing(tmp_path):
    check_folder(tmp_path / "new", "fit", ["a"])
    assert not contents(tmp_path)


def test_other_data_and_edits_are_replaced_only_when_asked(tmp_path):
    def save(region, **options):
        with staged(tmp_path, "fit", made_from={"input files": ("abc",), "region": region}, **options) as stage:
            stage.write("a", region)

    save("1")
    save("1")
    with pytest.raises(InputError, match=r"differs in its region\. .* --overwrite"):
        save("2")
    (tmp_path / "a").write_text("my notes")
    with pytest.raises(InputError, match="a has been edited"):
        save("1")
    assert (tmp_path / "a").read_text() == "my notes"
    save("2", overwrite=True)
    assert (tmp_path / "a").read_text() == "2"
