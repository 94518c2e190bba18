"""A real robot, as its profile describes it: its footprint, base and lidar, and the people around it."""
