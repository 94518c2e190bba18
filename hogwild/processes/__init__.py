"""Child processes: starting them, hearing from them, and replacing those that fail."""
