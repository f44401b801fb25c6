"""Errors, params, files, the artifact cache, parallelism, fingerprints, registries and logging."""
