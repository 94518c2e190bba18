"""Motion, sensors and geodesics, for any task.

`level` prepares a scene, with the `navmesh` on which a `body` moves, the `geodesic` distances along it, and
the `rays` that `sensors` cast. `bundle` hands all of those to compiled code.
"""
