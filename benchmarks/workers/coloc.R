# Rscript coloc.R FOLDER N_PAIRS: for each pair of traits, the largest posterior probability of a
# shared causal variant, from our Bayes factors and from susieR's.
suppressMessages({library(coloc); library(susieR)})
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
read <- function(...) as.matrix(read.csv(paste0(...), row.names = 1, check.names = FALSE))
shared <- function(factors) {
  if (!nrow(factors[[1]]) || !nrow(factors[[2]])) return(0)
  max(coloc.bf_bf(factors[[1]], factors[[2]])$summary$PP.H4.abf)
}
found <- sapply(seq_len(as.integer(arguments[2])) - 1, function(pair) {
  data <- read(pair, ".csv")
  theirs <- lapply(1:2, function(k) {
    fit <- susie(data[, -(1:2)], data[, k])
    fit$lbf_variable[fit$sets$cs_index, , drop = FALSE]
  })
  c(ours = shared(lapply(0:1, function(k) read(pair, "-", k, ".csv"))), susieR = shared(theirs))
})
write.csv(t(found), "shared.csv", row.names = FALSE)
