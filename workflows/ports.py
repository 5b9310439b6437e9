"""A taken port, refused by name before a server's slow start."""

import socket

from gtmn.errors import UserError


def require_free(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise UserError(f"cannot listen on port {port} ({error.strerror}); choose another with --port") from None
