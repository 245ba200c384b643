"""Images and videos of the skeleton and the ranking."""
