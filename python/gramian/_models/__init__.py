"""Predictions and posteriors. This layer alone knows means, trends and targets."""
