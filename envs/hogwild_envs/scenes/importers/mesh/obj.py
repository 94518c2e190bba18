"""The triangles of a Wavefront OBJ file."""

import io
import re
from array import array

import numpy as np

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.importers.mesh.faces import triangulated
from hogwild_envs.scenes.scene import Floats

# Comments, and the texture and normal of a face's corner.
_UNUSED = re.compile(r"#.*|/[-\d/]*")


def obj_triangles(text: str) -> Floats:
    coordinates, corners, sizes = array("d"), array("q"), array("q")
    for line in io.StringIO(_UNUSED.sub("", text).replace("\\\n", " ")):
        keyword, *values = line.split() or [""]
        if keyword == "v":
            x, y, z = map(float, values[:3])
            coordinates.extend((x, y, z))
        elif keyword == "f":
            # A negative number counts back from this line, not from the end of the file.
            so_far = len(coordinates) // 3
            corners.extend([number + (so_far if number < 0 else -1) for number in map(int, values)])
            sizes.append(len(values))
        elif keyword == "surf":
            raise InputError("it has free-form surfaces (`surf`). Export it with polygons in place of NURBS.")
    return triangulated(np.reshape(coordinates, (-1, 3)), np.asarray(corners), np.asarray(sizes))
