"""The schemas of a run's JSON result files, shared by their writers and readers."""
