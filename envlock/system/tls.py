"""One TLS context for all of a session's connections. requests would read the CA bundle for each: 35 ms."""

import ssl
import threading
from pathlib import Path
from typing import Any

from requests.adapters import HTTPAdapter
from requests.utils import DEFAULT_CA_BUNDLE_PATH
from urllib3.util.ssl_ import create_urllib3_context


class TrustingAdapter(HTTPAdapter):
    """Verifies every server against `certificates`, a file or a folder, or else requests' own bundle."""

    def __init__(self, certificates: str | None) -> None:
        self._certificates = certificates or DEFAULT_CA_BUNDLE_PATH
        self._loading = threading.Lock()
        self._loaded: ssl.SSLContext | None = None
        super().__init__()

    def _context(self) -> ssl.SSLContext:
        with self._loading:
            if self._loaded is None:
                context = create_urllib3_context()
                path = self._certificates
                context.load_verify_locations(*((None, path) if Path(path).is_dir() else (path,)))
                self._loaded = context
            return self._loaded

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, True, cert)
        return host, {**pool, "ssl_context": self._context()}

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        trust = {"proxy_ssl_context": self._context()} if proxy.startswith("https:") else {}
        return super().proxy_manager_for(proxy, **options, **trust)

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        conn.cert_reqs = "CERT_REQUIRED"
