# The dataset, family, algorithm and backend groups are generated from the plugins' signatures,
# and `settings` (n_components, init, seed, viz, ...) from the runner's. See `mixpipe --cfg job`.
defaults:
  - _self_
  - settings
  - dataset: synthetic_2d
  - family: auto # Before `algorithm`, which may override it.
  - algorithm: em
  - backend: cpu
  - experiment: null
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}-${run_id:}
  sweep:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}-${run_id:}
  output_subdir: null # Each run stores its own config.yaml.
