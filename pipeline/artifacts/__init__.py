"""The run directory: its layout, typed records, provenance and atomic writing."""
