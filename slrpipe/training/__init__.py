"""Train, fine-tune and calibrate a checkpoint, or build one from a few clips of each sign."""
