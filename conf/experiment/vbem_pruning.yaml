# @package _global_
# Variational Bayes empties the components that it does not need: five become three (PRML 10.2).
defaults:
  - override /dataset: synthetic_2d
  - override /algorithm: vbem

dataset:
  n_samples: 300
  means: [[0, 0], [2, 0], [1, 2]]
  covariances: 0.1
family:
  beta0: 1.0e-3
  m0: 0
  w0: 1
  nu0: 2
algorithm:
  accelerate: false
  alpha0: 1
  max_iter: 1000
  tol: 1.0e-9
n_components: 5
init: random
search: false
