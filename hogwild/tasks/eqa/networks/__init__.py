"""EmbodiedQA's networks: a frozen frame encoder, six navigators and an answerer."""
