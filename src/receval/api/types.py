"""The type aliases of the public functions' parameters."""

from __future__ import annotations

import datetime as dt
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    from numpy.typing import NDArray
    from pyspark.sql import DataFrame
    from scipy.sparse import sparray

Data: TypeAlias = "DataFrame | pd.DataFrame | pa.Table | NDArray[Any] | sparray"
# Data, a path, a table name, a dict by user, or a dict of source settings such as `path` and `where`.
Source: TypeAlias = "Data | str | os.PathLike[str] | Mapping[Any, Any]"
Options: TypeAlias = Mapping[str, Any]
# A directory, a dict of output settings such as `tables`, or a sequence of these.
OutputLocation: TypeAlias = str | os.PathLike[str] | dict[str, Any] | Sequence[str | os.PathLike[str] | dict[str, Any]]
DateLike: TypeAlias = dt.date | str | None
