"""Play fixed episodes with a policy, and turn the results into scores."""
