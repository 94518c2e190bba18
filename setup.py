"""Package discovery; the rest is in pyproject.toml.

`envs/` is a source root, so that no top-level package called `envs` is installed.
"""

from setuptools import find_packages, setup

setup(
    packages=find_packages(include=["hogwild", "hogwild.*", "hogwild_driver"]) + find_packages("envs"),
    package_dir={
        "hogwild": "hogwild",
        "hogwild_driver": "hogwild_driver",
        "hogwild_envs": "envs/hogwild_envs",
    },
)
