# For each pair of traits in a folder, print the largest P(H4) from susie_rss and coloc.susie, and the seconds taken.
suppressMessages({library(susieR); library(coloc)})
arguments <- commandArgs(TRUE)
numbers <- as.integer(arguments[-1])
pairs <- numbers[1]; size <- numbers[2]; people <- numbers[3]
ids <- paste0("v", seq_len(size))

read_trait <- function(pair, trait) {
  values <- readBin(file.path(arguments[1], sprintf("%d_%d.bin", pair, trait)), "double", size * (size + 1))
  list(z = setNames(values[seq_len(size)], ids), ld = matrix(values[-seq_len(size)], size, dimnames = list(ids, ids)))
}

for (pair in seq_len(pairs) - 1) {
  traits <- lapply(0:1, read_trait, pair = pair)
  seconds <- system.time(gcFirst = FALSE, {
    fits <- lapply(traits, function(trait) susie_rss(trait$z, trait$ld, n = people))
    found <- suppressWarnings(coloc.susie(fits[[1]], fits[[2]]))$summary
  })[["elapsed"]]
  cat(max(0, found$PP.H4.abf, na.rm = TRUE), seconds, "\n")
}
