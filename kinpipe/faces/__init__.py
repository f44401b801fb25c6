"""Photo to embedding: face detection, alignment and encoders."""
