import polars as pl

from finelocus.doubts import Doubt
from finelocus.pipeline.doubts import by_kind, scan_doubts


def test_each_kind_is_told_once_worst_first_with_its_loci():
    loci = pl.DataFrame(
        {
            "locus": ["weak", "strong", "broken", "null"],
            "lead_z": [6.0, -20.0, 9.0, 2.0],
            "ld_check": ["pass", "pass", "fail", "pass"],
            "converged": [False, False, True, True],
            "n_significant": [1, 9, 3, 0],
            "n_credible_sets": [1, 2, 1, 0],
        }
    )
    own = {
        "weak": [Doubt("Worded one way.", "conditional_signal"), Doubt("Slow.", "not_converged"), Doubt("Mine.")],
        "strong": [Doubt("Mended.", "reading"), Doubt("Quite another.", "conditional_signal"), Doubt("Yours.")],
        "broken": [Doubt("Worded one way.", "count_limit")],
        "null": [Doubt("Of no consequence here.", "strand")],
    }
    told = scan_doubts(loci, own, pl.DataFrame({"locus": ["weak", "strong"], "z": [7.0, 8.0]}))
    assert [(doubt.kind, doubt.split(".")[0].split(", so ")[0]) for doubt in told] == [
        ("ld_failed", "The statistics contradict the LD at broken"),
        ("lead_dropped", "The strongest variant could not be fine-mapped at weak"),
        ("not_converged", "The sampler did not converge at 2 of the 4 loci (strong, weak)"),
        ("count_limit", "At broken: Worded one way"),
        (
            "associated_dropped",
            "Of the significant variants, 2 could not be fine-mapped, among them some at 2 of the 4 loci "
            "(strong, weak)",
        ),
        ("conditional_signal", "At 2 of the 4 loci (strong, weak), as at strong: Quite another"),
        ("other", "At strong: Yours"),
        ("other", "At weak: Mine"),
        ("reading", "At strong: Mended"),
    ]


def test_a_doubt_of_many_genes_is_told_once():
    own = {f"G{gene}": [Doubt(f"G{gene} has outliers.", "outliers")] for gene in range(7)}
    assert by_kind(own, 600) == ["At 7 of the 600 loci (G0, G1, G2, G3, G4 and 2 more), as at G0: G0 has outliers."]
