defaults:
  - em
  - override /family@_global_.family: bernoulli
