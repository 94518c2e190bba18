from off_policy.conftest import one_thread_of_torch  # noqa: F401
