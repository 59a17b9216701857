"""Locate files that were passed to `spark-submit --files`."""

from __future__ import annotations

from pathlib import Path
from urllib.parse import unquote, urlsplit

from receval.spark.session import get_session
from receval.spark.settings import read_submit_settings

FILE_LIST_SETTINGS = ("spark.files", "spark.yarn.dist.files")
LOCAL_SCHEMES = ("", "file", "local")


def resolve_submitted_file(path: Path) -> Path:
    """Return `path` if it exists, or else the submitted file of that name if there is one.

    In client mode, spark-submit does not copy the files to the driver's working directory.
    """
    if path.exists():
        return path
    submit_settings = read_submit_settings()
    uris = [uri for key in FILE_LIST_SETTINGS for uri in submit_settings.get(key, "").split(",")]
    for uri in uris:
        uri_parts = urlsplit(uri)
        submitted_path = Path(unquote(uri_parts.path))
        # The fragment in `file#name` renames the file.
        if (uri_parts.fragment or submitted_path.name) != path.name:
            continue
        if uri_parts.scheme in LOCAL_SCHEMES:
            return submitted_path
        # Starting the session downloads a remote file.
        get_session()
        from pyspark import SparkFiles

        return Path(SparkFiles.get(path.name))
    return path
