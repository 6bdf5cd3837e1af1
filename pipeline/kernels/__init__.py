"""Kernel functions and their compiled implementations."""
