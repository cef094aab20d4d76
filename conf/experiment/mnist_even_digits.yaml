# @package _global_
# mnist_bernoulli on the digits 2, 4, 6 and 8.
defaults:
  - mnist_bernoulli

dataset:
  n_samples: 5000
  digits: [2, 4, 6, 8]
n_components: 4
