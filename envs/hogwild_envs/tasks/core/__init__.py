"""What every task shares.

A task subclasses `Rules`, or `GoalRules` from `seeking` if it has a goal, and builds its compiled step from
the parts in `steps`, which work on a `Batch`. `environments` then plays it endlessly, for training, and
`fixed` plays a list of its episodes, for evaluation.
"""
