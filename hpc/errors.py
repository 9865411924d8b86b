"""The error that users can mend by choosing another folder or scheduler."""


class RunError(RuntimeError):
    """A run cannot start or go on. The message gives the cause and the remedy."""
