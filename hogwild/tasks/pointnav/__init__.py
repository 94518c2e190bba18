"""PointNav: walk to a point whose position is given."""
