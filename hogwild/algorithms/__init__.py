"""Learning algorithms, each built on the protocols of `hogwild.engine.protocols`."""
