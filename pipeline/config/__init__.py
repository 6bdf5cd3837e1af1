"""The settings: their schema, and their composition from conf/ and command-line overrides."""
