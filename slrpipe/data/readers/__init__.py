"""One reader for each format that labelled data sets come in."""
