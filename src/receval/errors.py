"""The exceptions and the warning that receval raises for problems that a user can correct."""

from receval.redaction import redact_secrets


class Error(Exception):
    """The base class of all problems with a known cause and remedy. The command line exits with status 2."""

    def __init__(self, message: str) -> None:
        super().__init__(redact_secrets(message))


class ConfigError(Error):
    """The settings are invalid. The message lists every problem, and `problems` holds them separately."""

    def __init__(self, *problems: str) -> None:
        self.problems = tuple(map(redact_secrets, problems))
        listing = "".join(f"\n  - {problem}" for problem in problems)
        super().__init__(problems[0] if len(problems) == 1 else f"{len(problems)} problems:{listing}")


class InputError(Error):
    """An input is missing, malformed or ambiguous."""


class SetupError(Error):
    """Java, PySpark or an optional package is missing or does not start."""


class StoreError(Error):
    """A run cannot be written, or the requested part of a stored run cannot be read."""


class NotStored(StoreError):
    """The requested part of a run was pruned or never stored. A damaged part raises StoreError itself."""


class EmptyDay(Error):
    """The run's date is in `empty_days`, so nothing was evaluated. The command line exits with status 0."""


class GateFailed(Error):
    """A gate failed. The run is stored, with its report. The command line exits with status 3."""


class StepFailed(Error):
    """The run has results and no gate failed, but a later step failed. The command line exits with status 4."""


class Notice(UserWarning):
    """A requested action did not happen, and the results are not affected."""


def make_executor_error(message: str) -> ValueError:
    """Return an exception for an executor to raise, which the driver converts to an InputError with `message`.

    The opening marker is split, so that this source line does not match when Spark quotes it in a traceback.
    """
    return ValueError("[" + f"[receval: {message} :receval]]")
