"""The report that a run writes for itself."""

from hogwild.runs.folder import RunFolder


def write_own_report(folder: RunFolder, *, hurried: bool) -> None:
    """Never raises."""
