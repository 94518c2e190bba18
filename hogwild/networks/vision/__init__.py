"""Networks for a navigator's images: its camera and its maps."""
