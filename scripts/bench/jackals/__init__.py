"""A Clearpath Jackal, built from its maker's figures in simulators that are not ours."""
