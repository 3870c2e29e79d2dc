import copy
import json
import pickle
import re
from dataclasses import replace
from pathlib import Path

import finelocus as fl
from finelocus.doubts import Doubt, ranked, warnings_among
from finelocus.doubts.kinds import KINDS

TESTS = Path(__file__).parents[1]
GIVEN = (Doubt("c", "strand", "note"), "b", Doubt("a2", "untested"), Doubt("a1", "ld_failed"), "b")
RANKED = [("a1", "ld_failed", "serious"), ("a2", "untested", "caution"), ("b", "other", "caution")]
RANKED += [("c", "strand", "note")]


def spelled(doubts):
    return [(str(doubt), doubt.kind, doubt.weight) for doubt in doubts]


def test_the_worst_come_first_and_a_note_is_no_warning():
    assert spelled(ranked(GIVEN)) == RANKED
    assert warnings_among(GIVEN) == ["a1", "a2", "b"]
    assert {type(warning) for warning in warnings_among(GIVEN)} == {str}


def test_a_doubt_survives_copying_and_naming():
    for copied in (pickle.loads(pickle.dumps(GIVEN)), copy.deepcopy(GIVEN)):
        assert spelled(ranked(copied)) == RANKED
    assert spelled([GIVEN[0].about("EUR")]) == [("EUR: c", "strand", "note")]


def test_kinds_and_weights_survive_saving(tmp_path):
    replace(fl.load(TESTS / "saving/format_1"), data_warnings=GIVEN).save(tmp_path, report=False, sensitivity=False)
    assert spelled(fl.load(tmp_path).doubts) == RANKED
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["warnings"] == ["a1", "a2", "b"]
    assert summary["doubts"][-1] == {"kind": "strand", "weight": "note", "text": "c"}


def test_the_manual_explains_every_kind():
    section = (TESTS.parent / "docs/outputs.md").read_text(encoding="utf-8").split("## Warnings and notes")[1]
    assert set(KINDS) <= set(re.findall(r"`(\w+)`", section.split("\n## ")[0]))
