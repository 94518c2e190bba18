"""The peers of control.py. Each runs in a process of its own, with none of our code but `course`."""
