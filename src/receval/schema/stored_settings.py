"""Prepare settings and input descriptions for storage."""

from typing import Any

from receval.redaction import redact_options, redact_url_credentials

_OPTION_KEYS = ("options", "jdbc")


def remove_secrets(value: Any, key: str = "") -> Any:
    """Return `value` without passwords and URL credentials, at any depth. `key` is its key in the enclosing dict."""
    if isinstance(value, dict):
        if key in _OPTION_KEYS and all(isinstance(member, str) for member in value.values()):
            return redact_options(value)
        return {name: remove_secrets(member, name) for name, member in value.items()}
    if isinstance(value, list):
        return [remove_secrets(member) for member in value]
    if isinstance(value, str):
        return redact_url_credentials(value)
    return value
