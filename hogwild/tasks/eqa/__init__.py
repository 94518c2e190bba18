"""Embodied question answering: its navigators, and the data and frozen networks built on first use."""
