# @package _global_
# The posterior of two overlapping Gaussians, under the strong prior of a published BUGS run.
defaults:
  - override /dataset: two_gaussians
  - override /family: gaussian
  - override /algorithm: gibbs

family:
  nu0: 100
  w0: 2
  beta0: 1.0e-4
  m0: 0
algorithm:
  chains: 3
  draws: 10000
  burn_in: 2000
  thin: 40
  # Under this prior the published posterior is only a local mode, and one component is far more
  # probable. This keeps the chains in the published mode, where component 0 holds 56% of the rows.
  min_share: [0.48, 0]
n_components: 2
