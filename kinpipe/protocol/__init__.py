"""Pairs, negative sampling, and leave-one-subject-out and k-fold splits."""
