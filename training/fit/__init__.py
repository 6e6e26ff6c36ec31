"""Fitting: each way of finding a model's weights, and the choice among models."""
