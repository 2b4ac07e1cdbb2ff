"""A request that is not answered as asked."""

from http import HTTPStatus

from webcensus.errors import WebcensusError


class Refusal(WebcensusError):
    """The message names the cause and the mend, and is shown to the visitor."""

    def __init__(self, status: HTTPStatus, message: str, *, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after
