"""A taken port, refused by name before a server's slow start."""

import socket

from gtmn.errors import UserError


def require_free(port: int, host: str = "127.0.0.1") -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise UserError(
            f"cannot listen on {host}, port {port} ({error.strerror}); choose another with --port"
        ) from None
