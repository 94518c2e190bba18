"""Buildings: the Scene type, the house generator, importers, packs and pictures."""
