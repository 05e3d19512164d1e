# Serves glmnet or susieR to runner.Worker, as serve.py does for the Python methods.

read_npy <- function(path) {
  file <- file(path, "rb")
  on.exit(close(file))
  readBin(file, "raw", 8)
  header <- readChar(file, readBin(file, "integer", size = 2, signed = FALSE))
  type <- sub(".*'descr': '.([^']*)'.*", "\\1", header)
  shape <- as.numeric(strsplit(sub(".*\\((.*)\\).*", "\\1", header), ",")[[1]])
  size <- as.integer(substring(type, 2))
  if (startsWith(type, "U")) return(intToUtf8(readBin(file, "integer", size)))
  values <- readBin(file, if (startsWith(type, "f")) "double" else "integer", prod(shape), size)
  if (length(shape) < 2) return(values)
  matrix(values, shape[1], shape[2], byrow = grepl("'fortran_order': False", header))
}

write_npy <- function(values, path) {
  shape <- paste0(if (is.matrix(values)) dim(values) else length(values), ",", collapse = "")
  header <- sprintf("{'descr': '<f8', 'fortran_order': True, 'shape': (%s)}\n", shape)
  file <- file(path, "wb")
  on.exit(close(file))
  writeBin(c(as.raw(0x93), charToRaw("NUMPY"), as.raw(1:0)), file)
  writeBin(nchar(header), file, size = 2)
  writeBin(charToRaw(header), file)
  writeBin(as.double(values), file)
}

read_problem <- function(folder) {
  paths <- list.files(folder, "npy$", full.names = TRUE)
  problem <- setNames(lapply(paths, read_npy), sub(".npy", "", basename(paths), fixed = TRUE))
  if (!is.null(problem$X_data)) {
    problem$X <- with(problem, Matrix::sparseMatrix(
      i = X_indices, p = X_indptr, x = X_data, index1 = FALSE,
      dims = c(NROW(y), length(X_indptr) - 1)
    ))
  }
  if (problem$family == "cox") {
    # glmnet refuses a time of zero, and only the order of the times matters.
    problem$y <- survival::Surv(rank(problem$y[, 1]), problem$y[, 2])
  }
  problem
}

call_glmnet <- function(solver, problem, ...) {
  family <- if (problem$family %in% c("gamma", "exponential")) Gamma("log") else problem$family
  solver(problem$X, problem$y, family = family, intercept = as.logical(problem$intercept),
         offset = problem$offset, type.multinomial = "grouped", ...)
}

model_at <- function(fit, step) {
  betas <- if (is.list(fit$beta)) fit$beta else list(fit$beta)
  intercept <- if (is.null(fit$a0)) 0 else matrix(fit$a0, length(betas))[, step]
  list(coef = sapply(betas, function(beta) beta[, step]), intercept = intercept)
}

by_ebic <- function(problem, ...) {
  fit <- call_glmnet(glmnet::glmnet, problem, ...)
  n <- nrow(problem$X)
  m <- if (is.list(fit$beta)) length(fit$beta) - (problem$family == "multinomial") else 1
  misfit <- (1 - fit$dev.ratio) * fit$nulldev
  if (problem$family %in% c("gaussian", "mgaussian", "gamma")) misfit <- n * m * log(misfit)
  model_at(fit, which.min(misfit + fit$df * m * log(n) + 2 * lchoose(ncol(problem$X), fit$df)))
}

by_cv <- function(problem, ...) {
  fit <- call_glmnet(glmnet::cv.glmnet, problem, ...)
  model_at(fit$glmnet.fit, fit$index[1])
}

# Ridge is the same on the principal components of the standardised X, which are far fewer.
ridge <- function(problem) {
  centre <- colMeans(problem$X)
  spread <- apply(problem$X, 2, sd)
  spread[spread == 0] <- 1
  standardised <- scale(problem$X, centre, spread)
  axes <- svd(standardised, nu = 0)$v
  problem$X <- standardised %*% axes
  fit <- by_cv(problem, alpha = 0, standardize = FALSE, lambda.min.ratio = 1e-6)
  coef <- axes %*% fit$coef / spread
  list(coef = coef, intercept = fit$intercept - drop(centre %*% coef))
}

susie_result <- function(fit) {
  p <- length(fit$pip)
  sets <- vapply(fit$sets$cs, function(set) as.double(seq_len(p) %in% set), numeric(p))
  list(coef = coef(fit)[-1], intercept = fit$intercept, pip = fit$pip, sets = matrix(sets, p))
}

methods <- list(
  glmnet.path = function(problem) by_ebic(problem, nlambda = 30, dfmax = problem$max_size),
  glmnet.lasso_cv = by_cv,
  glmnet.enet_cv = function(problem) by_cv(problem, alpha = 0.5),
  glmnet.lasso_cv5 = function(problem) by_cv(problem, nfolds = 5, nlambda = 30, lambda.min.ratio = 0.03),
  glmnet.enet_cv5 = function(problem) {
    by_cv(problem, alpha = 0.5, nfolds = 5, nlambda = 30, lambda.min.ratio = 0.03)
  },
  glmnet.of_size = function(problem) {
    # The least penalised model of at most that size, on a path fine enough to reach it.
    fit <- call_glmnet(glmnet::glmnet, problem, nlambda = 500, lambda.min.ratio = 1e-3,
                       dfmax = problem$max_size + 5, pmax = ncol(problem$X))
    model_at(fit, max(which(fit$df <= problem$max_size)))
  },
  glmnet.ridge_cv = ridge,
  glmnet.adaptive = function(problem) {
    first <- abs(by_cv(problem)$coef[, 1]) * apply(problem$X, 2, sd)
    if (all(first == 0)) return(list(coef = first, intercept = 0))
    by_ebic(problem, penalty.factor = 1 / first, lambda.min.ratio = 1e-4)
  },
  susieR.susie = function(problem) {
    susie_result(susieR::susie(problem$X, problem$y))
  },
  # X holds the correlations, y the z-scores, and the weights each variant's number of samples.
  susieR.susie_rss = function(problem) {
    susie_result(susieR::susie_rss(problem$y, problem$X, max(problem$sample_weight)))
  }
)

method <- methods[[commandArgs(trailingOnly = TRUE)]]
requests <- file("stdin", "r")
while (length(request <- readLines(requests, 1))) {
  request <- strsplit(request, "\t")[[1]]
  if (request[1] == "load") {
    problem <- read_problem(request[2])
    if (length(problem$X) > 1e6) gc()
  } else {
    set.seed(1)
    start <- Sys.time()
    result <- suppressWarnings(method(problem))
    result$seconds <- as.double(Sys.time() - start, units = "secs")
    for (name in names(result)) write_npy(result[[name]], file.path(request[2], paste0(name, ".npy")))
  }
  cat("done\n")
}
