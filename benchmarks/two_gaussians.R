# The two-Gaussians posterior in JAGS. Arguments: the data, where to write the draws, a seed.
# Prints the CPU seconds of compiling, burning in and sampling.
suppressMessages(library(rjags))
arguments <- commandArgs(TRUE)
x <- as.matrix(read.csv(arguments[1])[, c("x1", "x2")])
model <- "model {
  for (n in 1:N) {
    z[n] ~ dcat(weights)
    x[n, 1:2] ~ dmnorm(means[z[n], ], precisions[z[n], , ])
  }
  weights ~ ddirch(c(1, 1))
  for (k in 1:2) {
    means[k, 1:2] ~ dmnorm(c(0, 0), 1.0E-4 * I)
    precisions[k, 1:2, 1:2] ~ dwish(0.5 * I, 100)
  }
}"
start <- function(chain) list(
  means = rbind(c(2, 3), c(4, 5)), z = 1 + (rowSums(x) > 7),
  .RNG.name = "base::Mersenne-Twister", .RNG.seed = 10 * as.integer(arguments[3]) + chain
)
seconds <- system.time({
  sampler <- jags.model(textConnection(model), list(x = x, N = nrow(x), I = diag(2)),
                        lapply(1:3, start), n.chains = 3, n.adapt = 0, quiet = TRUE)
  update(sampler, 2000, progress.bar = "none")
  draws <- coda.samples(sampler, c("weights", "means", "precisions"), 8000, progress.bar = "none")
})
write.csv(as.matrix(draws), arguments[2], row.names = FALSE)
cat(seconds[1] + seconds[2])
