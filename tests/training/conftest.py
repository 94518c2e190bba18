from processes.conftest import folder, launch, start, train  # noqa: F401
