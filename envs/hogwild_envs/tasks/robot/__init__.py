"""RobotNav: a real robot, as its profile describes it, drives to a goal without touching anything."""
