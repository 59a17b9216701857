"""Keep secrets out of messages and stored runs.

No list of the names of secret options is complete, so an option's value is redacted unless its name is known to be
safe.
"""

from __future__ import annotations

import importlib
import os
import re
from collections.abc import Mapping
from urllib.parse import unquote

REDACTED = "***"
# An environment variable as ${NAME}, or a Databricks secret as {{secrets/SCOPE/KEY}}.
SECRET_REFERENCE = re.compile(r"\$\{(?P<variable>\w+)\}|\{\{secrets/(?P<scope>[\w.@-]+)/(?P<key>[\w.@-]+)\}\}")
SAFE_OPTION = re.compile(
    "sep|delimiter|encoding|charset|header|quote|escape|comment|multiline|linesep|nullvalue|nanvalue|mode|locale"
    "|dateformat|timestampformat|timezone|inferschema|mergeschema|recursivefilelookup|pathglobfilter|compression"
    "|versionasof|timestampasof|driver|fetchsize|batchsize|numpartitions|partitioncolumn|lowerbound|upperbound",
    re.IGNORECASE,
)
# These options are safe only if their value matches, because `dbtable` may be a query and `user` may be a token.
SAFE_VALUE_PATTERNS = {"dbtable": r"[\w.]+", "user": r"[\w.]{1,16}"}
# Spark's own tuning settings, as opposed to those that it passes on to file systems, catalogs and the JVM.
SAFE_SPARK_SETTING = re.compile(
    r"spark\.(master|app\.name|log\.level|jars|\w+\.(memory|cores|extraClassPath)"
    r"|sql\.(catalogImplementation|(warehouse|session|shuffle|files|adaptive|ansi)\..+))"
)
SECRET_KEYWORD = r"password|passwd|pwd|secret|token|credential|(?:access|private|account|api)[._-]?key"
# key=value in a connection string, user:value@host in a URL, or Oracle's user/value@host.
EMBEDDED_PASSWORD = re.compile(
    rf"(?:{SECRET_KEYWORD}|\bsig)=([^;&\s]+)|://[^/:@\s]+:(?!\d+/)([^@\s]+)@|:thin:[^/@\s]+/([^@\s]+)@", re.IGNORECASE
)
# A URL can carry credentials before its host and in its query. Azure's URLs have only a container before the host.
URL_USER_INFO = re.compile(r"(\b(?!abfs|wasb)[a-z][a-z0-9+]*://)(?:[^/:@\s]+:(?!\d+/)[^@\s]+|[^/@\s]+)@", re.IGNORECASE)
URL_QUERY = re.compile(r"""(://[^\s?"']*\?)[\w.%-]+=[^\s"']*""")
# A shorter value protects nothing, and redacting every occurrence of it would make a message unreadable.
MIN_SECRET_LENGTH = 6

# The values that `redact_secrets` removes. They are kept for the life of the process.
_known_secrets: set[str] = set()


def validate_options(options: Mapping[str, str]) -> None:
    """Raise ValueError for a literal password, since settings files get shared, or for an unresolvable reference."""
    for key, value in options.items():
        if any(not SECRET_REFERENCE.fullmatch(password) for password in _find_passwords(key, value)):
            raise ValueError(
                f'"{key}" holds a secret. Put it in an environment variable, and write "${{NAME}}" instead. '
                'On Databricks, write "{{secrets/SCOPE/KEY}}"'
            )
        for reference in SECRET_REFERENCE.finditer(value):
            _resolve_reference(key, reference)


def validate_path(path: str) -> None:
    """Raise ValueError if `path` contains a password or a reference to a secret."""
    if _find_passwords("path", path) or SECRET_REFERENCE.search(path):
        raise ValueError(
            "a path cannot hold a secret or a variable. Pass credentials in `options`, from an environment "
            'variable as "${NAME}", or in Spark\'s own settings'
        )


def expand_options(options: Mapping[str, str]) -> dict[str, str]:
    """Return `options` with their references resolved, and register the unsafe values with `redact_secrets`."""
    return {key: _expand_option(key, text) for key, text in options.items()}


def register_spark_secrets(settings: Mapping[str, object]) -> None:
    """Register the values of the Spark `settings` that are not known to be safe with `redact_secrets`."""
    _register_secrets(*(str(value) for key, value in settings.items() if not SAFE_SPARK_SETTING.fullmatch(key)))


def redact_options(options: Mapping[str, str]) -> dict[str, str]:
    """Return `options` as they may be stored: only safe values and unresolved references are kept."""
    return {
        key: value if _is_safe_option(key, value) or SECRET_REFERENCE.fullmatch(value) else REDACTED
        for key, value in options.items()
    }


def redact_url_credentials(text: str) -> str:
    """Redact the user information and the query of every URL in `text`."""
    text = URL_USER_INFO.sub(rf"\1{REDACTED}@", text)
    return URL_QUERY.sub(rf"\1{REDACTED}", text)


def redact_secrets(text: str) -> str:
    """Redact every registered secret and all URL credentials in `text`."""
    # The longest come first, because one secret may contain another.
    for secret in sorted(_known_secrets, key=len, reverse=True):
        text = text.replace(secret, REDACTED)
    return redact_url_credentials(text)


def _expand_option(key: str, text: str) -> str:
    resolved_values = {
        reference[0]: _resolve_reference(key, reference) for reference in SECRET_REFERENCE.finditer(text)
    }
    value = SECRET_REFERENCE.sub(lambda reference: resolved_values[reference[0]], text)
    _known_secrets.update(_find_passwords(key, value))
    if not _is_safe_option(key, value):
        _register_secrets(value, *resolved_values.values())
    return value


def _resolve_reference(key: str, reference: re.Match[str]) -> str:
    """Return the value of a `SECRET_REFERENCE` in the option `key`. Raise ValueError if it has none."""
    if variable := reference["variable"]:
        if variable not in os.environ:
            raise ValueError(f'"{key}" needs the environment variable {variable}, which is not set')
        return os.environ[variable]
    try:
        dbutils = importlib.import_module("databricks.sdk.runtime").dbutils
        secret = str(dbutils.secrets.get(reference["scope"], reference["key"]))
    except Exception as error:  # The runtime and the SDK raise unrelated types.
        first_line, _, _ = str(error).strip().partition("\n")
        raise ValueError(
            f'"{key}" needs the secret {reference["key"]} in the scope {reference["scope"]}, which dbutils.secrets '
            f"could not read ({type(error).__name__}: {first_line[:200]}). Check both names and the READ permission on "
            'the scope. Outside Databricks, use an environment variable as "${NAME}"'
        ) from None
    _register_secrets(secret)
    return secret


def _is_safe_option(key: str, value: str) -> bool:
    if value_pattern := SAFE_VALUE_PATTERNS.get(key.lower()):
        return bool(re.fullmatch(value_pattern, value))
    return bool(SAFE_OPTION.fullmatch(key))


def _register_secrets(*values: str) -> None:
    """Register each form in which a driver may quote a value: whole, one parameter, or the token after `Bearer`."""
    for value in values:
        parameters = re.findall(r"=([^;&\s]+)", value)
        tokens = re.findall(r"^\w+ (\S+)$", value)
        for part in (value, *parameters, *tokens):
            _known_secrets.update(form for form in (part, unquote(part)) if len(form) >= MIN_SECRET_LENGTH)


def _find_passwords(key: str, value: str) -> list[str]:
    """Return `value` if `key` names a secret, and otherwise the passwords that are embedded in `value`."""
    if re.search(rf"(?:{SECRET_KEYWORD})s?$", key, re.IGNORECASE):
        return [value] if value else []
    return ["".join(groups) for groups in EMBEDDED_PASSWORD.findall(value)]
