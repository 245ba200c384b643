"""Utilities that are independent of sign recognition."""
