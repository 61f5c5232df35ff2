"""Fitting: the choice of hyperparameters from data."""
