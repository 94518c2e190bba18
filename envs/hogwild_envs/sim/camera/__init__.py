"""Depth, colour and semantic cameras, batched and compiled."""

from hogwild_envs.sim.camera.pinhole import CameraSettings
from hogwild_envs.sim.camera.render import Camera, render_view
from hogwild_envs.sim.camera.stage import Stage, build_stage

__all__ = ["Camera", "CameraSettings", "Stage", "build_stage", "render_view"]
