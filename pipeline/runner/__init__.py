"""Execution of the stages, with progress output and tracking."""
