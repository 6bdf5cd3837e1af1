"""The stored model, its migrations, and prediction."""
