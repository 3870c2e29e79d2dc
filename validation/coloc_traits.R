# Print the largest H4 from susie_rss and coloc.susie, for each row of the table "pairs", which is in order of file.
suppressMessages({library(susieR); library(coloc)})
numbers <- as.integer(commandArgs(TRUE))
size <- numbers[1]; traits <- numbers[2]; people <- numbers[3]
ids <- paste0("v", seq_len(size))
pairs <- read.csv("pairs")

for (file in unique(pairs$file)) {
  values <- matrix(readBin(file, "double", size * (size + traits)), size, dimnames = list(ids, c(ids, seq_len(traits))))
  fits <- lapply(seq_len(traits), function(trait) susie_rss(values[, size + trait], values[, ids], n = people))
  for (row in which(pairs$file == file)) {
    found <- suppressWarnings(coloc.susie(fits[[pairs$a[row] + 1]], fits[[pairs$b[row] + 1]]))$summary
    cat(format(max(0, found$PP.H4.abf, na.rm = TRUE), digits = 12), "\n")
  }
}
