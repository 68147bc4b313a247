"""The stock ADBC driver can query, and only with a token that has the right."""

import base64
import json
import socket
import time
from contextlib import suppress

import pytest
from adbc_driver_flightsql import DatabaseOptions, dbapi
from adbc_driver_manager import AdbcStatusCode

from support import flight, lab
from support.client import serving
from support.commands import CommandFailed, run
from support.manifests import ANSWER, NUMBERS, SUMMARY, insert, numbers
from support.waiting import until


def query(url: str, token: str | None, sql: str, options: dict[str, str] | None = None) -> list[tuple]:
    with flight.connect(url, token, options or {}) as connection:
        return flight.execute(connection, sql)


def refusal(*arguments, through=query) -> tuple[AdbcStatusCode, str]:
    with pytest.raises(dbapi.Error) as refused:
        through(*arguments)
    return refused.value.status_code, str(refused.value)


@pytest.fixture(scope="module")
def service(shared_pool):
    """Query through the pool's Service, checking its certificate."""
    address = shared_pool.get("service", "default-sql")["spec"]["clusterIP"]
    tls = flight.tls_options(shared_pool)
    until("the Service to lead to a worker", lambda: accepts_connections(address))
    return lambda token, sql: query(f"grpc+tls://{address}:50051", token, sql, tls)


def accepts_connections(address: str) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((address, 50051)) == 0


def token_of(pool, account: str = "default-client") -> str:
    return pool.dorsal("token", "--service-account", account).decode().strip()


def test_a_query_through_the_service(shared_pool, service):
    assert service(shared_pool.dorsal("token").decode().strip(), SUMMARY) == ANSWER


def test_no_token_is_refused(service):
    code, message = refusal(None, SUMMARY, through=service)
    assert code == AdbcStatusCode.UNAUTHENTICATED
    assert "authorization: Bearer TOKEN" in message


@pytest.mark.parametrize("audience", ["https://kubernetes.default.svc", "dorsal.dev/{namespace}/other"])
def test_a_token_for_another_audience_is_refused(shared_pool, service, audience):
    audience = audience.format(namespace=shared_pool.name)
    token = shared_pool.kubectl("create", "token", "default-client", "--audience", audience).strip()
    code, message = refusal(token, SUMMARY, through=service)
    assert code == AdbcStatusCode.UNAUTHENTICATED
    assert f"dorsal.dev/{shared_pool.name}/default" in message


def test_an_account_with_no_rights_is_refused(shared_pool, service):
    shared_pool.kubectl("create", "serviceaccount", "stranger")
    code, message = refusal(token_of(shared_pool, "stranger"), SUMMARY, through=service)
    assert code == AdbcStatusCode.UNAUTHORIZED
    assert f"system:serviceaccount:{shared_pool.name}:stranger may not read" in message


def test_a_token_from_another_namespace_is_refused(shared_pool, namespace, service):
    namespace.kubectl("create", "serviceaccount", "default-client")
    own, borrowed = (
        namespace.kubectl(
            "create", "token", "default-client", f"--audience=dorsal.dev/{pool}/default"
        ).strip()
        for pool in (namespace.name, shared_pool.name)
    )
    assert refusal(own, SUMMARY, through=service)[0] == AdbcStatusCode.UNAUTHENTICATED
    assert refusal(borrowed, SUMMARY, through=service)[0] == AdbcStatusCode.UNAUTHORIZED


def expiring(token: str, seconds: int) -> str:
    """Kubernetes makes no token for under ten minutes, so this signs one with the test cluster's key."""

    def encode(data: bytes) -> str:
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    header, payload, _ = token.split(".")
    claims, expiry = json.loads(base64.urlsafe_b64decode(payload + "==")), int(time.time()) + seconds
    claims |= {"exp": expiry, "iat": expiry - 600, "nbf": expiry - 600}
    signed = f"{header}.{encode(json.dumps(claims).encode())}"
    signature = run("openssl", "dgst", "-sha256", "-sign", lab.state() / "api.key", stdin=signed)
    return f"{signed}.{encode(signature)}"


def test_an_expired_token_is_refused_and_no_token_is_shown(shared_pool, service):
    live, expired = (expiring(token_of(shared_pool), seconds) for seconds in (300, -300))
    assert service(live, SUMMARY) == ANSWER
    code, message = refusal(expired, SUMMARY, through=service)
    assert code == AdbcStatusCode.UNAUTHENTICATED
    assert "has expired" in message

    assert refusal(live, "SELECT 1 / 0", through=service)[0] == AdbcStatusCode.INVALID_ARGUMENT
    logs = shared_pool.kubectl("logs", "--selector=dorsal.dev/pool", "--tail=-1")
    assert "default-client" in logs
    shown = message + logs + shared_pool.kubectl("get", "dorsal,events,pods", "-o", "json")
    assert [token for token in (live, expired) if token.rpartition(".")[2] in shown] == []


def test_a_client_cannot_call_a_peers_method(shared_pool, service, tmp_path):
    (tmp_path / "ca.crt").write_text(shared_pool.get("configmap", "default-ca")["data"]["ca.crt"])
    address = shared_pool.get("service", "default-sql")["spec"]["clusterIP"]
    reply = run(
        *[
            "curl",
            "--silent",
            "--include",
            "--http2",
            "--noproxy",
            "*",
            "--cacert",
            tmp_path / "ca.crt",
            "--data",
            "",
        ],
        *["--resolve", f"default-sql:50051:{address}", "--header", "content-type: application/grpc"],
        *["--header", f"authorization: Bearer {token_of(shared_pool)}"],
        "https://default-sql:50051/dorsal.peer.v1.Peer/Call",
    )
    assert b"grpc-status: 12" in reply


def test_a_host_that_is_added_to_the_certificate_is_accepted(shared_pool, service):
    address = shared_pool.get("service", "default-sql")["spec"]["clusterIP"]
    outside = flight.tls_options(shared_pool) | {
        DatabaseOptions.TLS_OVERRIDE_HOSTNAME.value: "sql.example.org"
    }
    call = (f"grpc+tls://{address}:50051", token_of(shared_pool), SUMMARY, outside)
    assert "not sql.example.org" in refusal(*call)[1]
    shared_pool.edit_pool(certificateHosts=["sql.example.org"])

    def answer():
        with suppress(dbapi.Error):
            return query(*call)

    assert until("the new certificate", answer) == ANSWER


def test_a_reader_may_not_write(shared_pool, service, tmp_path):
    account = f"{shared_pool.name}:reader"
    shared_pool.kubectl("create", "serviceaccount", "reader")
    shared_pool.kubectl(
        "create", "rolebinding", "reader", "--clusterrole=dorsal-reader", "--serviceaccount", account
    )
    token = token_of(shared_pool, "reader")

    for write in [insert("numbers", range(1)), f"SELECT 1; {insert('numbers', range(1))}; SELECT 2"]:
        code, message = refusal(token, write, through=service)
        assert code == AdbcStatusCode.UNAUTHORIZED
        assert f"{account} may not write" in message

    (tmp_path / "rows.csv").write_text("n\n0\n")
    with pytest.raises(CommandFailed, match=f"{account} may not write"):
        shared_pool.dorsal("load", "numbers", tmp_path / "rows.csv", "--service-account", "reader")
    assert service(token, SUMMARY) == ANSWER


@pytest.fixture
def server(tmp_path):
    (tmp_path / "numbers.json").write_text(json.dumps(numbers()))
    with serving(tmp_path, tmp_path / "numbers.json") as server:
        yield server


def test_a_write_and_a_query_embedded(server):
    assert query(server.url, server.token, insert("numbers", NUMBERS)) == [(len(NUMBERS),)]
    assert query(server.url, server.token, SUMMARY) == ANSWER


@pytest.mark.parametrize("token", [None, "wrong"])
def test_embedded_needs_its_token(server, token):
    assert refusal(server.url, token, SUMMARY)[0] == AdbcStatusCode.UNAUTHENTICATED
