"""The command-line interface. Each command imports only what it needs."""
