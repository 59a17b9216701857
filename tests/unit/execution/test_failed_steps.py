import pytest

import receval
from receval.execution.failed_steps import record_step_failure


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (receval.StoreError("no\n  space."), "Saving failed: no space. Retry."),
        (OSError("s3a://KEY@bucket is full."), "Saving failed: OSError: s3a://***@bucket is full. Retry."),
    ],
)
def test_record_step_failure_appends_a_redacted_line(error, expected):
    failed_steps = []

    with record_step_failure(failed_steps, "Saving", "Retry."):
        raise error

    assert failed_steps == [expected]


def test_record_step_failure_propagates_an_interrupt():
    with pytest.raises(KeyboardInterrupt), record_step_failure([], "Saving"):
        raise KeyboardInterrupt
