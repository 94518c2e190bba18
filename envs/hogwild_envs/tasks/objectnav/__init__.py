"""ObjectNav: find any object of a named category, and stop where it can be seen from nearby."""
