"""Recognition, extraction and spotting, and their results."""
