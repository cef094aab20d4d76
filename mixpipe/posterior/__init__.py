"""Uncertainty: draws from a sampler, a variational posterior or a bootstrap, and their table."""
