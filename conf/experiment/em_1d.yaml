# @package _global_
# EM with known variance: only the weights and the means are learned (PRML 9.2).
defaults:
  - override /dataset: synthetic_1d
  - override /algorithm: em_gaussian

dataset:
  n_samples: 10000
family:
  fixed:
    covariances: 1.0
algorithm:
  accelerate: false
  max_iter: 1000
  tol: 1.0e-12 # Per row: 1e-8 in the total over 10,000 rows.
n_components: 2
init: uniform
search: false
