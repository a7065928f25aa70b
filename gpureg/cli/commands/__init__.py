"""The subcommands. Each module has a `run_command` that takes the parsed options."""
