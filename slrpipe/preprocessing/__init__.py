"""From a pose to the array that a network reads, in NumPy alone."""
