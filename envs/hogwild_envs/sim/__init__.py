"""Motion, sensors and geodesics, for any task."""
