"""Finding out why an endpoint takes a connection and then drops it."""

import socket
import ssl
from urllib.parse import urlsplit

from kapi2otel.delivery.endpoints import Endpoint


def expects_tls(endpoint: Endpoint) -> bool:
    """Tell whether an endpoint that was given as http:// answers a TLS handshake."""
    url = urlsplit(endpoint.url)
    if url.scheme != "http":
        return False
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # trusts no one, so the handshake fails early
    context.set_alpn_protocols(["h2", "http/1.1"])
    try:
        with socket.create_connection((url.hostname, url.port or 80), timeout=1) as connection:
            context.wrap_socket(connection, server_hostname=url.hostname).close()
    except OSError as error:
        return isinstance(error, ssl.SSLCertVerificationError)
    return True
