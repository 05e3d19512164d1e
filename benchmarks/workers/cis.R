# Rscript cis.R FOLDER N_GENES: susieR on the first genes of the cis study, from files to a file.
suppressMessages(library(susieR))
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
bim <- read.table("g.bim")
n <- nrow(read.table("g.fam"))
bytes <- as.integer(readBin("g.bed", "raw", file.size("g.bed"))[-(1:3)])
codes <- rbind(bytes %% 4, bytes %/% 4 %% 4, bytes %/% 16 %% 4, bytes %/% 64)
G <- matrix(c(2, NA, 1, 0)[codes + 1], ncol = nrow(bim))[1:n, ]
genes <- read.delim("expression.bed.gz", nrows = as.integer(arguments[2]))
covariates <- qr(cbind(1, t(read.delim("covariates.tsv", row.names = 1))))
G <- qr.resid(covariates, G)

rows <- "gene\tmembers"
started <- sum(proc.time()[1:2])
for (i in seq_len(nrow(genes))) {
  near <- which(abs(bim$V4 - genes$end[i]) <= 1e6)
  y <- qr.resid(covariates, as.numeric(genes[i, -(1:4)]))
  for (members in suppressMessages(susie(G[, near, drop = FALSE], y))$sets$cs) {
    rows <- c(rows, paste0(genes[i, 4], "\t", paste(bim$V2[near[members]], collapse = ",")))
  }
}
writeLines(rows, "susie.tsv")
cat(sum(proc.time()[1:2]) - started)
