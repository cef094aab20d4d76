# Times mclust's calls. Arguments: a file of rows and then means; structure; rows; columns; K; iterations.
suppressMessages(library(mclust))
given <- commandArgs(TRUE)
code <- given[2]; sizes <- as.integer(given[3:6]); n <- sizes[1]; d <- sizes[2]; k <- sizes[3]
cells <- matrix(readBin(given[1], "double", (n + k) * d), ncol = d, byrow = TRUE)
rows <- cells[1:n, ]
unit <- list(modelName = "EII", d = d, G = k, sigmasq = 1)
start <- list(pro = rep(1 / k, k), mean = t(cells[-(1:n), ]), variance = unit)
control <- emControl(itmax = c(sizes[4], .Machine$integer.max), tol = c(0, sqrt(.Machine$double.eps)))

best <- function(name, call) {
    repeats <- if (n < 1000) 50 else 1
    times <- replicate(3, system.time(for (i in seq(repeats)) call())[3])
    cat(name, min(times) / repeats, "\n")
}
fit <- function() {
    responsibilities <- estep(data = rows, modelName = "EII", parameters = start)$z
    me(data = rows, modelName = code, z = responsibilities, control = control, warn = FALSE)$parameters
}
fitted <- fit()
responsibilities <- function() estep(data = rows, modelName = code, parameters = fitted)$z
density <- function() dens(data = rows, modelName = code, parameters = fitted, logarithm = TRUE)
best("fit", fit)
best("predict", function() max.col(responsibilities(), "first"))
best("predict_proba", responsibilities)
best("score_samples", density)
best("sample", function() sim(code, fitted, n))
cat("score", format(mean(density()), digits = 15), "\n")
