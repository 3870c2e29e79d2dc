# Write susieR's PIPs for each locus to FILE.pip, as doubles.
# Usage: Rscript replication.R PEOPLE FILE...   A file holds the trait and then the genotypes by variant, as floats.
arguments <- commandArgs(TRUE)
people <- as.integer(arguments[1])
for (file in arguments[-1]) {
  columns <- matrix(readBin(file, "double", file.size(file) / 4, size = 4), people)
  fit <- suppressMessages(suppressWarnings(susieR::susie(columns[, -1], columns[, 1])))
  writeBin(as.numeric(fit$pip), paste0(file, ".pip"))
}
