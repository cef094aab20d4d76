# @package _global_
# A Bernoulli mixture on binarised MNIST (PRML 9.3.3).
defaults:
  - override /dataset: mnist
  - override /algorithm: em_bernoulli

dataset:
  n_samples: 10000
algorithm:
  accelerate: false
  max_iter: 100
  tol: 0
n_components: 10
init: uniform
search: false
