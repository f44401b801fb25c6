"""The kinds of recording that a row of videos.csv can name. The values are stored in traces and models."""

VIDEO = "video"  # A video, or traces that kinpipe saved from one, which include background and head motion.
COLOURS = "colours"  # RGB traces from another tool.
PULSE = "pulse"  # A pulse waveform from a contact sensor or a trained extractor.
