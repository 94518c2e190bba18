"""Typed, frozen settings: their schema, tuned defaults and TOML form. Nothing here imports torch."""
