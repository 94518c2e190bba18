"""`--task none`: the engine alone, for a model and an algorithm that bring their own data."""
