"""File input: format detection, header detection and reading of untyped tables."""
