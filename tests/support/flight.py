"""The stock ADBC driver, aimed at a pool as an application inside the cluster would aim it."""

import threading

from adbc_driver_flightsql import DatabaseOptions, dbapi

from support.client import Client
from support.namespace import Namespace


def connect(url: str, token: str | None, options: dict[str, str]) -> dbapi.Connection:
    header = {DatabaseOptions.AUTHORIZATION_HEADER.value: f"Bearer {token}"} if token else {}
    return dbapi.connect(url, db_kwargs=header | options, autocommit=True)


def execute(connection: dbapi.Connection, sql: str) -> list[tuple]:
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchall()


def tls_options(pool: Namespace) -> dict[str, str]:
    return {
        DatabaseOptions.TLS_ROOT_CERTS.value: pool.get("configmap", "default-ca")["data"]["ca.crt"],
        # The tests run on the cluster's network, but without its DNS.
        DatabaseOptions.TLS_OVERRIDE_HOSTNAME.value: f"default-sql.{pool.name}.svc",
    }


class Application:
    """Keeps a connection for each thread, and opens a new one after an error. It repeats no call."""

    def __init__(
        self,
        pool: Namespace,
        worker: str | None = None,
        timeout_seconds: int = 30,
        user: Client | None = None,
    ) -> None:
        """Go to this worker's pod, or else through the Service."""
        service = pool.get("service", "default-sql")["spec"]["clusterIP"]
        self._url = f"grpc+tls://{pool.status('pod', worker)['podIP'] if worker else service}:50051"
        self._token = (user or pool.dorsal)("token").decode().strip()
        timeouts = (
            DatabaseOptions.TIMEOUT_QUERY,
            DatabaseOptions.TIMEOUT_FETCH,
            DatabaseOptions.TIMEOUT_UPDATE,
        )
        self._options = tls_options(pool) | {option.value: str(timeout_seconds) for option in timeouts}
        self._own = threading.local()

    def connect(self) -> dbapi.Connection:
        return connect(self._url, self._token, self._options)

    def sql(self, sql: str) -> list[tuple]:
        if not hasattr(self._own, "connection"):
            self._own.connection = self.connect()
        try:
            return execute(self._own.connection, sql)
        except (dbapi.Error, OSError):
            self.disconnect()
            raise

    def disconnect(self) -> None:
        """Close this thread's connection."""
        if connection := vars(self._own).pop("connection", None):
            connection.close()
