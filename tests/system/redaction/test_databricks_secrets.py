"""The Databricks SDK's own `dbutils`, against a local server that answers the Secrets API."""

import base64
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.processes import ENVIRONMENT

PASSWORD = "correct-horse-41"
PROGRAM = """
import json
from receval.redaction import expand_options, redact_options, redact_secrets, validate_options
options = {"password": "{{secrets/shop/db-password}}", "url": "jdbc:x://me:{{secrets/shop/db-password}}@db/${DATABASE}"}
validate_options(options)
expanded = expand_options(options)
try:
    validate_options({"password": "{{secrets/shop/mistyped}}"})
except ValueError as error:
    print(json.dumps([expanded, redact_options(options), redact_secrets(f"got {expanded['password']}"), str(error)]))
"""


class SecretsHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        exists = dict(parse_qsl(urlsplit(self.path).query)) == {"scope": "shop", "key": "db-password"}
        missing = {"error_code": "RESOURCE_DOES_NOT_EXIST", "message": "No such secret"}
        self.send_response(200 if exists else 404)
        self.end_headers()
        body = {"value": base64.b64encode(PASSWORD.encode()).decode()} if exists else missing
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def workspace_url():
    with HTTPServer(("127.0.0.1", 0), SecretsHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_expand_options_reads_a_secret_through_dbutils(workspace_url):
    # This needs a separate process, because the SDK is configured once, on import.
    variables = {"DATABRICKS_HOST": workspace_url, "DATABRICKS_TOKEN": "unused", "DATABRICKS_AUTH_TYPE": "pat"}
    environment = ENVIRONMENT | variables | {"DATABASE": "orders", "no_proxy": "127.0.0.1"}
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, timeout=300)

    expanded, recorded, redacted_message, error = json.loads(printed)

    assert expanded == {"password": PASSWORD, "url": f"jdbc:x://me:{PASSWORD}@db/orders"}
    assert recorded == {"password": "{{secrets/shop/db-password}}", "url": "***"}
    assert redacted_message == "got ***"
    assert "the secret mistyped in the scope shop" in error
    assert "No such secret" in error
