import base64
import re
import zlib

import numpy as np
import polars as pl
import pytest
from scan_tables import loci_table, overview

import finelocus as fl
from finelocus.report import render_fit, render_scan
from finelocus.report.privacy import without_folders

INPUTS = [{"role": "ld", "path": "/home/a, b/secret v1.x study/panel.bed", "sha256": "0" * 64, "hashed": "whole file"}]


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("/data/secret/s.tsv: no z. See /tmp/x/log.txt.", "s.tsv: no z. See log.txt."),
        ("/home/My Secret Study/s.tsv has A/G alleles", "s.tsv has A/G alleles"),
        (r"Read C:\Users\Some One\s.tsv, and \\host\share\t.tsv", "Read s.tsv, and t.tsv"),
        ("No such file: '../secret/chr{chromosome}.bed'", "No such file: 'chr{chromosome}.bed'"),
        ("secret/run1/s.tsv.gz (~/x/ld.npz)", "s.tsv.gz (ld.npz)"),
        ("The disk of /scratch/secret is full.", "The disk of … is full."),
        ("/home/a, b/secret v1.x study/panel.bim and secret v1.x study/panel.fam", "panel.bim and panel.fam"),
    ],
)
def test_a_path_is_cut_to_its_name(message, shown):
    assert without_folders(message, INPUTS) == shown


@pytest.mark.parametrize(
    "text", ["A/T and C/G variants", "LDL/HDL", "1:100_A/G", "p / 2 is 0.5/0.25", "</b>", "https://a.org/b.html"]
)
def test_other_slashes_stay(text):
    assert without_folders(text, INPUTS) == text


def everything(html):
    """The page with its packed data."""
    packed = re.findall(r'<script type="text/plain" id="[^"]+">([^<]*)<', html)
    return html.partition("<script>")[0] + "".join(zlib.decompress(base64.b64decode(p)).decode() for p in packed)


def test_no_page_names_a_folder():
    message = "/home/secret/s.tsv is odd."
    locus = fl.Locus(z=np.array([7.0, 0]), ld=np.eye(2), n=5000, in_sample=True, warnings=[message])
    fit = fl.finemap(locus)
    loci = loci_table(3).with_columns(reason=pl.lit(message), warnings=pl.lit(message))
    unmapped = pl.DataFrame({"z": [7.0], "reason": [message]})
    messages = {"notes": [message], "warnings": [message], "unmapped": unmapped, "inputs": INPUTS}
    for page in map(everything, (render_fit(fit), render_scan(loci, overview(), lambda name: fit, **messages))):
        assert "s.tsv is odd." in page
        assert "secret" not in page
