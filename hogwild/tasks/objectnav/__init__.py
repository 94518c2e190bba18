"""ObjectNav: find an object of a given category."""
