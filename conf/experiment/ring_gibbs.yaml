# @package _global_
# The posterior of seven round Gaussians on a ring, around which they are free to drift.
defaults:
  - override /dataset: ring
  - override /family: gaussian
  - override /algorithm: gibbs

family:
  covariance: spherical
algorithm:
  chains: 4
  draws: 240000
  burn_in: 1000
  thin: 40
n_components: 7
