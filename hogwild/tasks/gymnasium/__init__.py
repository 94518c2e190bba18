"""Any registered Gymnasium environment, Atari games among them."""
