from hogwild.cli.main import main


def command(capfd, *arguments):
    """Run `hogwild` in this process, and return its exit status, standard output and standard error."""
    try:
        main([str(argument) for argument in arguments])
        status = 0
    except SystemExit as stop:
        status = stop.code
    return status, *capfd.readouterr()
