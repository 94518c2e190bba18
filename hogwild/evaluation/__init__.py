"""Score a checkpoint, a scripted baseline, or each checkpoint of a run as it comes."""
