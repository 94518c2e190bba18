"""Tasks: each binds an environment to its default network, settings and metrics."""
