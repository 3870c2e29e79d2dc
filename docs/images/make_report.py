"""Photograph the top of the report on the APOE locus. Needs Playwright, Pillow and chromium.

    python docs/images/make_report.py ../shared/data/loci/APOE_dementia_panukb

The statistics are the Pan-UK Biobank's (self-reported dementia, EUR), and the LD the 1000 Genomes Project's.
"""

import io
import os
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import finelocus as fl
from finelocus.report import render_fit

WIDTH = 1000
QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")


def main(folder: Path) -> None:
    locus = fl.read_locus(folder / "sumstats_with_susie_pip.txt", ld=folder / "1kg_eur.vcf.gz", n=420_473)
    html = render_fit(fl.finemap(locus), title="Dementia at the APOE locus")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=[f"--disable-{q}" for q in QUIET],
            chromium_sandbox=os.geteuid() != 0,
        )
        page = browser.new_page(viewport={"width": WIDTH, "height": 900}, device_scale_factor=1.5, offline=True)
        page.set_content(html)
        page.wait_for_selector("body.ready")
        bottom = page.evaluate("document.querySelector('#regional').getBoundingClientRect().bottom")
        picture = page.screenshot(full_page=True, clip={"x": 0, "y": 24, "width": WIDTH, "height": bottom - 20})
    reduced = Image.open(io.BytesIO(picture)).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    reduced.save(Path(__file__).with_name("report.png"), optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
