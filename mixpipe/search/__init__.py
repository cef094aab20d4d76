"""Finding the best fit and the best model, with no knowledge of any particular family."""
