"""A real robot, from its profile."""
