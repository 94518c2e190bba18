"""`hogwild check`: a robot's exported driver, tried in MuJoCo before it meets hardware."""
