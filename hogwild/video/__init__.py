"""Draw recorded episodes, as pictures from above and as videos. `evaluation.filming` records them."""
