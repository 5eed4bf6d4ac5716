"""The two ways in which a command ends early. Each message is one line that names the cause."""


class MemscanError(Exception):
    """Something failed while running: a full disk, a lost store, a worker that keeps dying."""

    exit_code = 1


class InputError(MemscanError):
    """The command, a setting or an input is wrong, and running it again won't help."""

    exit_code = 2
