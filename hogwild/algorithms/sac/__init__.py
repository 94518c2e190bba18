"""SAC, and SAC-SVG(H), which trains its actor through a learned model."""
