"""Parts of the Gaussian family: its geometry, covariance structures, scale and prior."""
