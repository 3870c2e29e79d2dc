from types import SimpleNamespace

import numpy as np
import polars as pl

from finelocus.report import render_joint


def test_the_page_says_what_is_shared_and_leads_to_each_study(visit, fit, hostile_fit, hostile):
    joint = SimpleNamespace(
        names=["LDL", hostile],
        fits=[fit, hostile_fit],
        combined=fit,
        shared_probability=np.array([[1, 0.93], [0.93, 1]]),
        warnings=["The samples overlap."],
        signal_table=lambda: pl.DataFrame({"signal": [1], "lead": [hostile], "LDL": [0.99], hostile: [0.94]}),
        sharing_table=lambda: pl.DataFrame({"a": ["LDL"], "b": [hostile], "signal": [None], "probability": [0.93]}),
    )
    page = visit(render_joint(joint, sensitivity=joint.sharing_table()))
    opening = page.inner_text("#summary")
    assert f"LDL and {hostile} probably share a causal variant (probability of sharing 0.93)." in opening
    assert "The samples overlap." in opening
    assert hostile in page.text_content("#studies")
    page.locator("#study-choice button").last.click()
    page.wait_for_selector("#findings >> text=onerror")
    assert page.inner_text("#methods").startswith("We jointly fine-mapped 200 variants in 2 studies")
    assert page.locator("main img, main a").count() == 0
