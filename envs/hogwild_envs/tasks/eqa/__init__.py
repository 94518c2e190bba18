"""Embodied question answering: hear a question, walk to what it asks about, and stop there."""
