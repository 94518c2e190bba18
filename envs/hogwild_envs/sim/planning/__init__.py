"""Routes that agents plan on maps of their own making. Nothing here sees a scene."""
