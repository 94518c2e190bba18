"""What the tasks that are set in buildings share."""
