"""MLflow tracking. This package only reads a run directory."""
