"""Fast indoor navigation environments. Importing this package registers them with Gymnasium."""

import gymnasium

gymnasium.register(
    "PointNav-v0",
    entry_point="hogwild_envs.tasks.pointnav:PointNavEnv",
    vector_entry_point="hogwild_envs.tasks.pointnav:PointNavVectorEnv",
)
gymnasium.register(
    "PointNavContinuous-v0",
    entry_point="hogwild_envs.tasks.pointnav:PointNavEnv",
    vector_entry_point="hogwild_envs.tasks.pointnav:PointNavVectorEnv",
    kwargs={"control": "velocity"},
)
gymnasium.register(
    "RobotNav-v0",
    entry_point="hogwild_envs.tasks.robot.environments:RobotEnv",
    vector_entry_point="hogwild_envs.tasks.robot.environments:RobotVectorEnv",
)
gymnasium.register(
    "ObjectNav-v0",
    entry_point="hogwild_envs.tasks.objectnav.environments:ObjectNavEnv",
    vector_entry_point="hogwild_envs.tasks.objectnav.environments:ObjectNavVectorEnv",
)
gymnasium.register(
    "Explore-v0",
    entry_point="hogwild_envs.tasks.explore.environments:ExploreEnv",
    vector_entry_point="hogwild_envs.tasks.explore.environments:ExploreVectorEnv",
)
