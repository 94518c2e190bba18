"""The renderers that rendering.py compares. Each draws the same RGB-D views of one scene.

The peers get the settings that are fastest for them: static geometry in one draw call, flat colours, and no
patterns, shadows or multisampling. Their depths are left as OpenGL's, and converted only to be compared.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.scenes.mesh_export import triangulate_scene
from hogwild_envs.scenes.scene import Floats, Scene
from hogwild_envs.sim.camera import Camera, CameraSettings, build_stage

# A process to a core, each without Mesa's helper threads, is faster than one process with them.
os.environ.setdefault("LP_NUM_THREADS", "0")
os.environ.setdefault("MUJOCO_GL", "osmesa")
os.environ.setdefault("PYOPENGL_PLATFORM", os.environ["MUJOCO_GL"])
os.environ.setdefault("PYOPENGL_ERROR_CHECKING", "0")

SIDE, TILES = 64, 4
BATCH = TILES * TILES
NEAR_M, FAR_M = 0.02, 100.0
SETTINGS = CameraSettings(width=SIDE, height=SIDE, max_depth_m=FAR_M, metric_depth=True)


class Renderer(NamedTuple):
    draw: Callable[[int], None]  # the BATCH poses from this one on
    images: Callable[[], tuple[NDArray[Any], NDArray[Any]]]  # the last colours, and depths in metres


@contextmanager
def hogwild(scene: Scene, poses: Floats) -> Iterator[Renderer]:
    camera = Camera(SETTINGS, slots=1)
    camera.stages[0] = build_stage(scene)
    depth, rgb = camera.new_images(BATCH, ("depth", "rgb")).values()
    slots = np.zeros(BATCH, np.int64)

    def draw(first: int) -> None:
        x, y, heading_rad = poses[:, first : first + BATCH]
        camera.render(slots, x, y, heading_rad, depth=depth, rgb=rgb)

    yield Renderer(draw, lambda: (rgb, depth[..., 0]))


def _metres(buffer: NDArray[np.float32], *, is_reversed: bool) -> Floats:
    nearer = buffer.astype(np.float64) if is_reversed else 1 - buffer.astype(np.float64)
    return 1 / (1 / FAR_M + nearer * (1 / NEAR_M - 1 / FAR_M))


def _merged(scene: Scene) -> tuple[Floats, NDArray[np.int64], NDArray[np.uint8]]:
    pieces = triangulate_scene(scene)
    starts = np.cumsum([0, *(len(piece.vertices) for piece in pieces)])
    return (
        np.concatenate([piece.vertices for piece in pieces]),
        np.concatenate([piece.faces + start for piece, start in zip(pieces, starts, strict=False)]),
        np.concatenate([piece.colours for piece in pieces]),
    )


@contextmanager
def mujoco(scene: Scene, poses: Floats) -> Iterator[Renderer]:
    """The house is one mesh, lit by the headlight, whose colours come from a small palette."""
    import mujoco as mj

    vertices, faces, colours = _merged(scene)
    palette, entries = np.unique(colours, axis=0, return_inverse=True)
    spec = mj.MjSpec()
    spec.stat.extent, spec.visual.map.znear, spec.visual.map.zfar = 1, NEAR_M, FAR_M
    spec.visual.quality.shadowsize = spec.visual.quality.offsamples = 0
    spec.visual.global_.offwidth = spec.visual.global_.offheight = SIDE
    spec.visual.global_.fovy = SETTINGS.hfov_deg
    spec.visual.headlight.ambient, spec.visual.headlight.diffuse = [1, 1, 1], [0, 0, 0]
    texture = spec.add_texture(
        name="palette", type=mj.mjtTexture.mjTEXTURE_2D, width=len(palette), height=1, nchannel=3
    )
    texture.data = palette.tobytes()
    spec.add_material(name="paint").textures[mj.mjtTextureRole.mjTEXROLE_RGB] = "palette"
    spec.add_mesh(
        name="house",
        uservert=vertices.ravel(),
        userface=faces.ravel(),
        usertexcoord=np.repeat((entries + 0.5) / len(palette), 2),
        userfacetexcoord=faces.ravel(),
        inertia=mj.mjtMeshInertia.mjMESH_INERTIA_SHELL,
    )
    spec.worldbody.add_geom(
        type=mj.mjtGeom.mjGEOM_MESH, meshname="house", material="paint", contype=0, conaffinity=0
    )
    model = spec.compile()
    data, world = mj.MjData(model), mj.MjvScene(model, maxgeom=8)
    mj.mj_forward(model, data)
    mj.mjv_updateScene(model, data, mj.MjvOption(), None, mj.MjvCamera(), mj.mjtCatBit.mjCAT_ALL, world)
    for flag in "SHADOW", "REFLECTION", "SKYBOX", "HAZE":
        world.flags[getattr(mj.mjtRndFlag, f"mjRND_{flag}")] = False
    window = mj.GLContext(SIDE, SIDE)
    window.make_current()
    context, viewport = mj.MjrContext(model, mj.mjtFontScale.mjFONTSCALE_50), mj.MjrRect(0, 0, SIDE, SIDE)
    mj.mjr_setBuffer(mj.mjtFramebuffer.mjFB_OFFSCREEN, context)
    context.readDepthMap = mj.mjtDepthMap.mjDEPTH_ZEROFAR
    rgb, depth = np.zeros((BATCH, SIDE, SIDE, 3), np.uint8), np.zeros((BATCH, SIDE, SIDE), np.float32)
    eyes = [((x, y, SETTINGS.height_m), (np.cos(turn), np.sin(turn), 0)) for x, y, turn in poses.T]

    def draw(first: int) -> None:
        window.make_current()
        for row, (position, forward) in enumerate(eyes[first : first + BATCH]):
            for eye in world.camera:
                eye.pos, eye.forward, eye.up = position, forward, (0, 0, 1)
            mj.mjr_render(viewport, world, context)
            mj.mjr_readPixels(rgb[row], depth[row], viewport, context)

    yield Renderer(draw, lambda: (rgb[:, ::-1], _metres(depth[:, ::-1], is_reversed=True)))
    window.make_current()
    context.free()
    window.free()


@contextmanager
def mesa(scene: Scene, poses: Floats) -> Iterator[Renderer]:
    """Bare OpenGL: one draw call for a view, and one clear and one read for a batch of views."""
    from mujoco import GLContext
    from OpenGL import GL as gl

    side = SIDE * TILES
    window = GLContext(side, side)
    window.make_current()
    gl.glBindFramebuffer(gl.GL_FRAMEBUFFER, gl.glGenFramebuffers(1))
    for form, role in (
        (gl.GL_RGBA8, gl.GL_COLOR_ATTACHMENT0),
        (gl.GL_DEPTH_COMPONENT32F, gl.GL_DEPTH_ATTACHMENT),
    ):
        gl.glBindRenderbuffer(gl.GL_RENDERBUFFER, buffer := gl.glGenRenderbuffers(1))
        gl.glRenderbufferStorage(gl.GL_RENDERBUFFER, form, side, side)
        gl.glFramebufferRenderbuffer(gl.GL_FRAMEBUFFER, role, gl.GL_RENDERBUFFER, buffer)

    def upload(target: int, array: NDArray[Any]) -> None:
        gl.glBindBuffer(target, gl.glGenBuffers(1))
        gl.glBufferData(target, array, gl.GL_STATIC_DRAW)

    vertices, faces, colours = _merged(scene)
    upload(gl.GL_ARRAY_BUFFER, vertices.astype(np.float32))
    gl.glVertexPointer(3, gl.GL_FLOAT, 0, None)
    upload(gl.GL_ARRAY_BUFFER, np.pad(colours, ((0, 0), (0, 1)), constant_values=255))
    gl.glColorPointer(4, gl.GL_UNSIGNED_BYTE, 0, None)
    upload(gl.GL_ELEMENT_ARRAY_BUFFER, faces.astype(np.uint32))
    gl.glEnableClientState(gl.GL_VERTEX_ARRAY)
    gl.glEnableClientState(gl.GL_COLOR_ARRAY)
    gl.glEnable(gl.GL_DEPTH_TEST)
    gl.glEnable(gl.GL_CULL_FACE)
    gl.glShadeModel(gl.GL_FLAT)
    gl.glMatrixMode(gl.GL_PROJECTION)
    gl.glFrustum(-NEAR_M, NEAR_M, -NEAR_M, NEAR_M, NEAR_M, FAR_M)
    gl.glMatrixMode(gl.GL_MODELVIEW)

    matrices = np.tile(np.eye(4, dtype=np.float32), (poses.shape[1], 1, 1))
    for matrix, (x, y, turn) in zip(matrices, poses.T, strict=True):
        matrix[:3, :3] = [[np.sin(turn), 0, -np.cos(turn)], [-np.cos(turn), 0, -np.sin(turn)], [0, 1, 0]]
        matrix[3, :3] = -np.array([x, y, SETTINGS.height_m]) @ matrix[:3, :3]
    rgba, depth = np.zeros((side, side, 4), np.uint8), np.zeros((side, side), np.float32)

    def draw(first: int) -> None:
        window.make_current()
        gl.glClear(gl.GL_COLOR_BUFFER_BIT | gl.GL_DEPTH_BUFFER_BIT)
        for tile, matrix in enumerate(matrices[first : first + BATCH]):
            gl.glViewport(tile % TILES * SIDE, tile // TILES * SIDE, SIDE, SIDE)
            gl.glLoadMatrixf(matrix)
            gl.glDrawElements(gl.GL_TRIANGLES, faces.size, gl.GL_UNSIGNED_INT, None)
        gl.glReadPixels(0, 0, side, side, gl.GL_RGBA, gl.GL_UNSIGNED_BYTE, rgba)
        gl.glReadPixels(0, 0, side, side, gl.GL_DEPTH_COMPONENT, gl.GL_FLOAT, depth)

    def untiled(atlas: NDArray[Any]) -> NDArray[Any]:
        tiles = atlas.reshape(TILES, SIDE, TILES, SIDE, -1).swapaxes(1, 2)
        return tiles.reshape(BATCH, SIDE, SIDE, -1)[:, ::-1]

    yield Renderer(draw, lambda: (untiled(rgba)[..., :3], _metres(untiled(depth)[..., 0], is_reversed=False)))
    window.free()


RENDERERS = {"hogwild": hogwild, "MuJoCo": mujoco, "Mesa": mesa}
