"""What a panel's own genotypes say of its make-up."""

import numpy as np

from finelocus.arrays import Floats, Integers
from finelocus.ld.genotypes import GenotypeLD
from finelocus.ld.haplotypes import HaplotypeLD


def allele_correlation(panel: GenotypeLD, index: Integers) -> Floats:
    """Wright's F for these variants: the correlation between a person's two alleles.

    It is 0 in one population, and in a mixture it is the share of the variance that lies between populations. It is
    NaN where covariates have been projected out, as they may have removed the mixture.
    """
    source = panel.select(index).rows.source
    if len(source.factors):
        return np.full(len(index), np.nan)
    if not isinstance(panel, HaplotypeLD):
        return panel.variance[index] / (2 * panel.frequency[index] * (1 - panel.frequency[index])) - 1
    if len(source.calls):
        alleles = np.unpackbits(source.calls[index].view(np.uint8), axis=1, count=2 * (panel.n_people or 0))
    else:
        alleles = source.dosages[index]
    centred = alleles - alleles.mean(axis=1, keepdims=True, dtype=np.float32)
    return np.asarray(np.mean(centred[:, ::2] * centred[:, 1::2], axis=1) / centred.var(axis=1), np.float64)
