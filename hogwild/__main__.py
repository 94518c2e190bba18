import os
import sys

if __name__ == "__main__":
    # `python -m` looks in the current folder first, which may be someone else's run. The command does not.
    if sys.path[0] == os.getcwd() and not __file__.startswith(os.path.join(sys.path[0], "hogwild", "")):  # noqa: PTH109, PTH118
        del sys.path[0]

    from hogwild.cli.main import main

    main()
