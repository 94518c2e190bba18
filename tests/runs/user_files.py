"""Files of a user's own, which no command may write over."""

import h5py
from PIL import Image


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def plant(path):
    """A user's own file, of the type that its name suggests."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix in (".png", ".jpg", ".gif"):
        Image.new("L", (4, 4)).save(path)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["mine"] = [1, 2]
    else:
        texts = {".csv": "episode_id,scene,spl\n0,a,1\n", ".html": "<!doctype html><title>Mine</title>"}
        path.write_text(texts.get(path.suffix, '{"episodes": [], "format_version": 1}'))
