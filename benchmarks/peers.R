# Print the CPU seconds that a peer takes on each locus, one a line. Reading the files is not counted.
# Usage: Rscript peers.R METHOD N FILE...   A file holds z and then the LD matrix, as doubles.
#    or: Rscript peers.R plink N SUMSTATS LD.bin OUT   for the whole way from PLINK's matrix to a table.
arguments <- commandArgs(TRUE)
method <- arguments[1]
n <- as.numeric(arguments[2])
quietly <- function(call) invisible(capture.output(suppressWarnings(suppressMessages(call))))

if (method == "version") {
  cat(as.character(packageVersion(arguments[2])), "\n")
} else if (method == "plink") {
  table <- read.delim(arguments[3])
  ld <- readBin(arguments[4], "double", nrow(table)^2, size = 4)
  dim(ld) <- c(nrow(table), nrow(table))
  quietly(table$pip <- susieR::susie_rss(table$beta / table$se, ld, n = n)$pip)
  write.table(table, arguments[5], sep = "\t")
} else {
  fit <- switch(method,
    susie = function(z, ld) susieR::susie_rss(z, ld, n = n),
    robust = function(z, ld) susieR::susie_rss(z, ld, n = n, R_finite = 500, R_mismatch = "eb"),
    finimom = function(z, ld) {
      se <- rep(1 / sqrt(2 * 0.3 * 0.7 * n), length(z))
      finimom::finimom(z * se, se, rep(0.3, length(z)), ld, n = n, insampleLD = TRUE)
    }
  )
  stopifnot(method != "robust" || "R_finite" %in% names(formals(susieR::susie_rss)))
  loadNamespace(if (method == "finimom") "finimom" else "susieR")
  for (file in arguments[-(1:2)]) {
    size <- round((sqrt(1 + file.size(file) / 2) - 1) / 2)
    connection <- file(file, "rb")
    z <- readBin(connection, "double", size)
    ld <- readBin(connection, "double", size^2)
    dim(ld) <- c(size, size)
    close(connection)
    cat(sum(system.time(quietly(fit(z, ld)))[1:2]), "\n")
  }
}
