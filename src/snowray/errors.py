"""The errors that are the user's to fix. Anything else that escapes is a bug."""


class InputError(ValueError):
    """A file, flag or argument cannot be used. The message says where, and what to change."""


class PassingError(InputError):
    """A trouble that may pass by itself, such as a full disk or a busy port, so a later try may work."""
