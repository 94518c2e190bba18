"""Typed, frozen settings: their schema and TOML form. Nothing here imports torch."""
