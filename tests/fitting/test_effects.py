import numpy as np
import pytest

import finelocus as fl


def test_a_large_locus_lists_the_bayes_factors_that_its_members_have_alone():
    study = fl.simulate_study(2000, 300, 2, heritability=0.08)
    locus = study.locus()
    fit = fl.finemap(locus, background=0)
    for listed in fit.configurations[:3]:
        rows = np.array(listed.members)
        few = fl.Locus.from_individuals(study.genotypes[:, rows], study.phenotype)
        alone = fl.finemap(few, background=0, engine=fl.Enumerate())
        assert listed.log_bf == pytest.approx(alone.log_evidence[len(rows)], abs=0.2)
