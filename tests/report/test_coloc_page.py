import polars as pl
from coloc_cases import VARIANTS, catalogue_tables, fitted

from finelocus.export.colocalisation import colocalise


def test_a_pair_is_found_opened_and_drawn(visit, hostile, tmp_path):
    gwas = fitted({13: 9, 45: 8}, variants=VARIANTS.with_columns(variant_id=hostile + pl.col("variant_id")))
    genes = {hostile: fitted({13: -8}, seed=1), "SHORT": fitted({20: 9}, seed=2, rows=slice(30))}
    for name, table in zip(("lbf_variable", "credible_sets"), catalogue_tables(genes), strict=True):
        table.write_parquet(tmp_path / f"QTD1.{name}.parquet")
    (tmp_path / "genes.bed").write_text("1\t11000\t12000\tLEFT\n")
    pairs = colocalise(gwas, tmp_path / "QTD1.lbf_variable.parquet", out=tmp_path / "out", genes=tmp_path / "genes.bed")
    html = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert str(tmp_path) not in html
    page = visit(html)
    assert page.inner_text(".headline").startswith("1 of the 2 signals of a probably shares")
    assert "1 pair has no answer" in page.inner_text("#summary")

    page.fill("#pairs input", "outside")
    page.click("#pairs tbody a")
    assert "not measured" in page.inner_text("#pair .notice")
    assert page.locator("#regional").count() == 0

    page.click("#opened .tools a")
    page.fill("#best input", "rs13")
    page.click("#best tbody a")
    page.wait_for_selector("#regional .point")
    text = page.inner_text("#pair")
    assert f"The A allele of {hostile}rs13 raises a and lowers {hostile}.1." in text
    assert f"{pairs['clpp'].max():.3f}" in text
    titles = page.evaluate("['yaxis', 'yaxis2'].map((name) => regional.layout[name].title.text)")
    assert ["<i>p</i>" in titles[0], "Bayes factor" in titles[1]] == [True, True]
    sizes = page.evaluate("regional.data.slice(0, 4).map((trace) => trace.x.length)")
    assert (sizes[0] + sizes[1], sizes[2] + sizes[3]) == (len(VARIANTS),) * 2
    assert page.evaluate("regional.layout.shapes[0].x0") == VARIANTS["position"][13] / 1e6
    assert "LEFT" in page.text_content("#regional")
