"""The `hogwild` command. Each subcommand imports torch only once its flags have been read."""
