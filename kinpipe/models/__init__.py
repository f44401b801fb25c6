"""Pulse networks, training and cross-validation."""
