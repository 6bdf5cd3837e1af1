"""Typed data: column type inference, value parsing, the schema and the target."""
