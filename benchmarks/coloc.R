# Print the CPU seconds that a loop over coloc.bf_bf takes for each pair, from files, and then each pair's H4.
suppressMessages(library(coloc))
pairs <- read.delim(commandArgs(TRUE)[1], colClasses = "character")
read_signal <- function(path) with(data.table::fread(path), c(setNames(log_bf, variant), null = 0))
seconds <- system.time({
  signals <- sapply(unique(unlist(pairs)), read_signal, simplify = FALSE)
  h4 <- mapply(function(a, b) suppressWarnings(coloc.bf_bf(signals[[a]], signals[[b]]))$summary$PP.H4.abf, pairs$a, pairs$b)
})[c("user.self", "sys.self")]
cat(sum(seconds) / nrow(pairs), format(h4, digits = 12), sep = "\n")
