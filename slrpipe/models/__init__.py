"""The DSTA network, its input features, fusion and checkpoints."""
