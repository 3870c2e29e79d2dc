import os
import shutil

import numpy as np
import polars as pl
import pytest
from small_loci import ar1

import finelocus as fl

QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")


@pytest.fixture(scope="session")
def driver():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="session")
def launched():
    return {}


def _launch(driver, name, program):
    if name != "chromium":
        return driver.firefox.launch(executable_path=program, channel="moz-firefox")
    flags = ["--no-first-run", *(f"--disable-{q}" for q in QUIET)]
    try:  # Chromium refuses to sandbox root
        return driver.chromium.launch(executable_path=program, args=flags, chromium_sandbox=os.geteuid() != 0)
    except Exception as error:
        if "sandbox" not in str(error).partition("Call log")[0].lower():
            raise
        pytest.skip("Chromium has no usable sandbox here")


@pytest.fixture(scope="module")
def browser(request, driver, launched):
    """Debian's browsers, each started once. Firefox is slow to drive, so it gets only the tests that ask for it."""
    name = getattr(request, "param", "chromium")
    program = shutil.which(name)
    if program is None:
        pytest.skip(f"no {name} on PATH")
    if name not in launched:
        launched[name] = _launch(driver, name, program)
    return launched[name]


@pytest.fixture(scope="module")
def faults():
    return []


@pytest.fixture(autouse=True)
def _no_faults(faults):
    yield
    found, faults[:] = faults[:], []
    assert found == []


@pytest.fixture(scope="module")
def visit(browser, faults, tmp_path_factory):
    """Opens HTML with the network off. A test fails on any console error, dialog or request."""
    contexts = {}

    def open_page(html, width=1200, touch=False):
        if touch and browser.browser_type.name != "chromium":
            pytest.skip("only Chromium can stand in for a touch screen")
        if touch not in contexts:
            try:
                contexts[touch] = browser.new_context(offline=True, has_touch=touch)
            except Exception as error:
                if "unknown command" not in str(error):
                    raise
                pytest.skip("this Playwright needs a newer Firefox")
        path = tmp_path_factory.mktemp("page") / "report.html"
        path.write_text(html, encoding="utf-8")
        page = contexts[touch].new_page()
        page.set_default_timeout(120_000)  # a busy machine is no failure
        page.set_viewport_size({"width": width, "height": 900})
        page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        own = path.as_uri(), "data:", "blob:"
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body.ready")
        return page

    yield open_page
    for context in contexts.values():
        context.close()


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
def thinned_fit():
    """The cause, rs5, has no statistic, and nor has one proxy of a second signal."""
    ld = np.eye(60)
    ld[:12, :12], ld[12:24, 12:24] = ar1(12, 0.97), ar1(12, 0.97)
    z = 10 * ld[5] + 7 * ld[17]
    z[[5, 18]] = np.nan
    variants = pl.select(variant_id=pl.format("rs{}", pl.int_range(60)))
    return fl.finemap(fl.Locus(z=z, ld=ld, n=50_000, in_sample=True, variants=variants))


@pytest.fixture(scope="session")
def hostile():
    return "</script><img src=x onerror=alert(1)><a href='x'>&amp;%{x}{{7*7}}"


@pytest.fixture(scope="session")
def hostile_fit(study, hostile):
    variants = study.variants.with_columns(
        variant_id=hostile + pl.col("variant_id"), effect_allele=pl.lit("<img src>"), status=pl.lit(hostile)
    )
    return fl.finemap(study.locus(variants=variants, warnings=[hostile]))
