"""The navigation tasks on habitat-sim, which is imported only when a scene is opened."""
