"""Uncertainty: what is made of draws and of assignments, whichever algorithm gave them."""
