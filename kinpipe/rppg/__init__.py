"""Traces to pulses: projections, filters, quality, heart rate and windows."""

from kinpipe.rppg.projections import METHODS

__all__ = ["METHODS"]
