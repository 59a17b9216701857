import pandas as pd
import pyarrow as pa

from receval.inputs.readers.in_memory import _get_timestamp_types


def test_get_timestamp_types_keeps_the_zone_of_numpy_and_arrow_columns():
    arrow_times = pa.array([0], pa.timestamp("us", "UTC"))
    frame = pd.DataFrame(
        {
            "naive": pd.to_datetime([0]),
            "zoned": pd.to_datetime([0], utc=True),
            "arrow": pd.arrays.ArrowExtensionArray(arrow_times),
        }
    )

    types = dict(_get_timestamp_types(frame, pa.table(frame)))

    assert types == {"naive": "timestamp_ntz", "zoned": "timestamp", "arrow": "timestamp"}
