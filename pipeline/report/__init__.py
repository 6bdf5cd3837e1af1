"""The HTML report and its figures, built only from the files of a run directory."""
