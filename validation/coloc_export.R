# Read two exports and print, for each pair of signals, their lead variants, P(H3) and P(H4).
read_export <- function(path) {
  table <- read.delim(path)
  t(as.matrix(data.frame(table[startsWith(names(table), "signal")], row.names = table$variant)))
}
files <- commandArgs(TRUE)
found <- coloc::coloc.bf_bf(read_export(files[1]), read_export(files[2]))$summary
write.table(found[, c("hit1", "hit2", "PP.H3.abf", "PP.H4.abf")], sep = "\t", quote = FALSE, row.names = FALSE)
