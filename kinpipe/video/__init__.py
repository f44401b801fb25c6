"""Video to RGB traces: decoding, face tracking, alignment and ROI means."""
