"""Sources of LD."""

from finelocus.ld.genotypes import BLOCK_CELLS, GenotypeLD, as_genotypes, covariate_basis, genotype_blocks, mean_imputed
from finelocus.ld.haplotypes import HaplotypeLD
from finelocus.ld.matrix import MAX_MATRIX_VARIANTS, MatrixLD, check_matrix_size
from finelocus.ld.source import LD, LDRows

__all__ = [
    "BLOCK_CELLS",
    "LD",
    "MAX_MATRIX_VARIANTS",
    "GenotypeLD",
    "HaplotypeLD",
    "LDRows",
    "MatrixLD",
    "as_genotypes",
    "check_matrix_size",
    "covariate_basis",
    "genotype_blocks",
    "mean_imputed",
]
