import sys

import pytest

import receval
from receval.config.outputs import parse_outputs
from receval.redaction import expand_options, redact_options, redact_secrets, redact_url_credentials, validate_options


def test_redact_url_credentials_removes_only_credentials():
    assert redact_url_credentials("s3a://KEY@bucket/a?X-Amz-Signature=1&b=2 ok") == "s3a://***@bucket/a?*** ok"
    for url in ("abfss://container@account.dfs.core.windows.net/day=1", "s3://bucket/part-?.csv"):
        assert redact_url_credentials(url) == url


def test_redact_options_keeps_only_safe_values_and_references():
    safe_options = {"sep": "|", "dbtable": "shop.orders", "user": "analyst", "password": "${PASSWORD}"}

    assert redact_options(safe_options) == safe_options
    assert set(redact_options({"dbtable": "(select 1) t", "user": "x" * 17, "unknown": "1"}).values()) == {"***"}


def test_redact_secrets_removes_each_form_of_an_expanded_option(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "t0ken%2Fvalue")

    assert expand_options({"Authorization": "Bearer ${SHOP_TOKEN}"}) == {"Authorization": "Bearer t0ken%2Fvalue"}
    assert redact_secrets("rejected t0ken%2Fvalue and t0ken/value") == "rejected *** and ***"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"password": "hunter2"}, '"password" holds a secret'),
        ({"url": "jdbc:postgresql://me:hunter2@db/shop"}, '"url" holds a secret'),
        ({"password": "${RECEVAL_UNSET_VARIABLE}"}, "RECEVAL_UNSET_VARIABLE, which is not set"),
    ],
)
def test_validate_options_rejects_literal_passwords_and_unset_variables(options, message):
    with pytest.raises(ValueError, match=message):
        validate_options(options)


def test_parse_outputs_suggests_a_variable_without_the_databricks_sdk(monkeypatch):
    monkeypatch.setitem(sys.modules, "databricks.sdk.runtime", None)
    with pytest.raises(receval.ConfigError, match="Outside Databricks, use an environment variable"):
        parse_outputs({"tables": "eval", "jdbc": {"password": "{{secrets/shop/db-password}}"}})
    with pytest.raises(receval.ConfigError, match="a path cannot hold a secret"):
        parse_outputs("runs/{{secrets/shop/db-password}}")
