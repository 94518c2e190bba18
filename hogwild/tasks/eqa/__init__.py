"""EQA: its task, and the data and frozen networks that are built for it on first use."""
