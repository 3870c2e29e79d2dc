import shutil

import numpy as np
import polars as pl
import pytest

import finelocus as fl

QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")


@pytest.fixture(scope="session")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=chromium, args=["--no-first-run", *(f"--disable-{q}" for q in QUIET)]
        )


@pytest.fixture
def visit(browser, tmp_path):
    """Opens HTML with the network off. The test fails on any console error, dialog or request."""
    context, faults = browser.new_context(offline=True), []

    def open_page(html, width=1200):
        path = tmp_path / f"page{len(context.pages)}.html"
        path.write_text(html, encoding="utf-8")
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or faults.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body.ready")
        return page

    yield open_page
    context.close()
    assert faults == []


@pytest.fixture(scope="session")
def study():
    return fl.simulate_study(2000, 200, 3, heritability=0.05, seed=2)


@pytest.fixture(scope="session")
def fit(study):
    return fl.finemap(study.locus())


@pytest.fixture(scope="session")
def null_fit():
    """With no signal, no ids and no positions."""
    return fl.finemap(fl.Locus(z=np.linspace(-1.5, 1.5, 40), ld=np.eye(40), n=5000, in_sample=True))


@pytest.fixture(scope="session")
def hostile():
    return "</script><img src=x onerror=alert(1)><a href='x'>&amp;%{x}{{7*7}}"


@pytest.fixture(scope="session")
def hostile_fit(study, hostile):
    variants = study.variants.with_columns(
        variant_id=hostile + pl.col("variant_id"), effect_allele=pl.lit("<img src>"), status=pl.lit(hostile)
    )
    return fl.finemap(study.locus(variants=variants, warnings=[hostile]))
