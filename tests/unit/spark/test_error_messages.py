import pytest

import receval
from receval.errors import make_executor_error
from receval.spark.access_errors import describe_cause
from receval.spark.progress import translate_job_error


@pytest.mark.parametrize(
    ("message", "error_type", "expected"),
    [
        (f"Job aborted: {make_executor_error('truth: bad id.')} at line 3", receval.InputError, "truth: bad id."),
        ("ModuleNotFoundError: No module named 'pyarrow'", receval.SetupError, "Python lacks pyarrow"),
        ("[INVALID_DATETIME_PATTERN] YYYY", receval.InputError, "time_format:"),
        ("[FAILED_READ_FILE.NO_HINT] part-0.parquet\nmore", receval.InputError, "NO_HINT] part-0.parquet"),
        ("cannot reach s3a://KEY@bucket/a", RuntimeError, "s3a://***@bucket/a"),
    ],
)
def test_translate_job_error_recognizes_failures_with_a_remedy(message, error_type, expected):
    error = translate_job_error(message)

    assert type(error) is error_type
    assert expected in str(error)


def test_translate_job_error_leaves_other_failures_unchanged():
    assert translate_job_error("java.lang.NullPointerException") is None


def test_describe_cause_skips_the_py4j_line_and_adds_the_root_cause():
    lines = [
        "An error occurred while calling o1.load.",
        ": java.sql.SQLException: connection failed",
        "Caused by: java.io.IOException: socket closed",
        "Caused by: java.net.ConnectException: no route",
    ]

    assert describe_cause(RuntimeError("\n".join(lines))) == "java.sql.SQLException: connection failed (no route)"
