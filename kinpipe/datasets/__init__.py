"""Labels of video and photo data sets, and the samples that they list."""
