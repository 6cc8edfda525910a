"""Decides whether a failed call is retried, by the rules of the C++ client."""

from recon._errors import CapacityError, ReconError, UnavailableError

_INITIAL_BACKOFF_SECONDS = 0.05
_MAX_BACKOFF_SECONDS = 5.0
# An address that has never answered is most likely wrong.
_FIRST_CONTACT_SECONDS = 0.5
# A job whose server repeatedly crashes or runs out of memory may itself be the cause.
_MAX_INTERRUPTION_COUNT = 5


class RetryPolicy:
    """The state of one call. It reads no clock and draws no random number."""

    def __init__(self, start_time: float, retry_seconds: float, deadline: float) -> None:
        self._wait_start_time = start_time
        self._retry_seconds = retry_seconds
        self._deadline = deadline
        self._backoff_seconds = _INITIAL_BACKOFF_SECONDS
        self._interruption_count = 0

    def record_interruption(self, error: ReconError, time: float, has_advanced: bool) -> None:
        """Records that an attempt failed after admission, which restarts the retry timeout."""
        self._wait_start_time = time
        self._backoff_seconds = _INITIAL_BACKOFF_SECONDS
        if has_advanced:
            self._interruption_count = 0
        elif error.reason != "SHUTTING_DOWN":
            self._interruption_count += 1

    def compute_delay(
        self, error: ReconError, time: float, has_server_answered: bool, jitter: float
    ) -> float | None:
        """Returns the seconds until the next attempt, or None if the call must fail."""
        if not isinstance(error, CapacityError | UnavailableError):
            return None
        timeout = self._retry_seconds
        if not has_server_answered:
            timeout = min(timeout, _FIRST_CONTACT_SECONDS)
        delay = max(error.retry_after_seconds or 0, self._backoff_seconds) * jitter
        self._backoff_seconds = min(2 * self._backoff_seconds, _MAX_BACKOFF_SECONDS)
        is_too_late = time + delay > min(self._wait_start_time + timeout, self._deadline)
        return None if is_too_late or self._interruption_count >= _MAX_INTERRUPTION_COUNT else delay
