"""What can go wrong: a fault in what a user supplied, which is permanent, or an outage, which may pass."""


class MmsignError(Exception):
    """The message names the cause and, where there is one, the mend. The code is for programs."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class InputError(MmsignError, ValueError):
    """Input that cannot be used. Trying again gives the same answer."""


class PoorSignature(InputError):
    """A readable recording that cannot be judged. The person should sign again; it is not a forgery."""


class Unavailable(MmsignError):
    """Something that the work needs is away or busy. Nothing is wrong with the input, so it may be tried again."""

    def __init__(self, code: str, message: str, retry_after_s: int = 1) -> None:
        super().__init__(code, message)
        self.retry_after_s = retry_after_s
