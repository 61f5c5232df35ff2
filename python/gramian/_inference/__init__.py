"""Inference: from a model and its data to the evidence, its gradient and latent predictions."""
