"""DQN, and Rainbow with a switch for each of its parts."""
