"""Faults in what a user supplied. They are permanent: trying again gives the same answer."""


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and, where there is one, the mend."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class PoorSignature(InputError):
    """A readable recording that cannot be judged. The person should sign again; it is not a forgery."""
