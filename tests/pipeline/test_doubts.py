import polars as pl

from finelocus.pipeline.doubts import doubts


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
    rests = "Signal {} (rs{}) exists only conditionally, so it rests on the LD."
    own = {"weak": [rests.format(2, 5)], "strong": [rests.format(3, 7)], "broken": [], "null": ["Something trifling."]}
    told = doubts(loci, own, pl.DataFrame({"locus": ["weak", "strong"], "z": [7.0, 8.0]}))
    assert [text.split(".")[0].split(", so")[0] for text in told] == [
        "The statistics contradict the LD at broken",
        "The strongest variant could not be fine-mapped at weak",
        "The sampler did not converge at 2 of the 4 loci (strong, weak)",
        "Of the significant variants, 2 could not be fine-mapped",
        "At 2 of the 4 loci (strong, weak), as at strong: Signal 3 (rs7) exists only conditionally",
    ]
