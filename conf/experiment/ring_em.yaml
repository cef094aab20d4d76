# @package _global_
# Seven round Gaussians on a ring.
defaults:
  - override /dataset: ring
  - override /algorithm: em_gaussian

family:
  covariance: spherical
algorithm:
  accelerate: false
  max_iter: 100
  tol: 0
n_components: 7
init: kmeans
search: false
