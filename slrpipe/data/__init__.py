"""Input discovery, pose loading, gloss lists and labelled data sets."""
