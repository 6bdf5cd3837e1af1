"""The five stages and the report. Each reads the run directory and writes its own subdirectory."""
