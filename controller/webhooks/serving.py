"""A server's TLS certificate, which may change at any time."""

import ssl
from pathlib import Path

import structlog

from trimtab.controller.clock import Clock
from trimtab.controller.errors import ConfigError
from trimtab.controller.metrics import Metrics
from trimtab.controller.rest.tls import load_key_pair
from trimtab.controller.webhooks.pki import KeyPair

REREAD_SECONDS: float = 10

log = structlog.get_logger()


class ServingCertificate:
    """Listen with `context`. `purpose` is for messages, as in "the webhook certificate"."""

    def __init__(self, purpose: str, metrics: Metrics) -> None:
        self._purpose = purpose
        self.pair: KeyPair | None = None
        self._newest: ssl.SSLContext | None = None
        # This context has no certificate. Each handshake switches to the newest context.
        self.context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.context.sni_callback = self._choose
        self._reads = metrics.counter("certwatcher_read_certificate_total", "Certificate reads.")
        self._failed_reads = metrics.counter(
            "certwatcher_read_certificate_errors_total", "Certificate reads that failed."
        )

    def use(self, pair: KeyPair) -> None:
        if pair != self.pair:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            load_key_pair(tls, pair.certificate, pair.key)
            self.pair, self._newest = pair, tls

    def read(self, folder: Path) -> None:
        self._reads.inc()
        try:
            self.use(KeyPair((folder / "tls.crt").read_bytes(), (folder / "tls.key").read_bytes()))
        except OSError as error:
            self._failed_reads.inc()
            is_unfit = isinstance(error, ssl.SSLError)
            why = "tls.crt and tls.key are no matching PEM pair" if is_unfit else error
            problem = f"cannot use the {self._purpose} certificate in {folder}: {why}"
            raise ConfigError(problem) from None

    async def follow(self, folder: Path, clock: Clock) -> None:
        last_problem = ""
        while True:
            await clock.sleep(REREAD_SECONDS)
            try:
                self.read(folder)
                last_problem = ""
            except ConfigError as error:
                if last_problem != str(error):
                    event = f"keeping the previous {self._purpose} certificate"
                    log.warning(event, error=str(error))
                last_problem = str(error)

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        if self._newest:
            connection.context = self._newest
