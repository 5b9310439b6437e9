"""Who may call: anyone with the API key or, when there is no key, this machine alone."""

import ipaddress
import os
import secrets

from fastapi import HTTPException, Request

from gtmn.errors import UserError

KEY_VARIABLE = "GTMN_API_KEY"
_SHORTEST_KEY = 16


def api_key() -> str:
    key = os.environ.get(KEY_VARIABLE, "")
    if key and not (len(key) >= _SHORTEST_KEY and key.isascii() and key.isprintable() and " " not in key):
        raise UserError(f"{KEY_VARIABLE} must be at least {_SHORTEST_KEY} ASCII characters, without spaces")
    return key


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


async def admit(request: Request) -> None:
    if key := api_key():
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secrets.compare_digest(given.strip().encode(), key.encode()):
            raise HTTPException(
                401, "send the API key as `Authorization: Bearer KEY`", {"WWW-Authenticate": "Bearer"}
            )
    # The host name matters too: any web page can point a name of its own at 127.0.0.1.
    elif not (request.client and is_loopback(request.client.host) and is_loopback(request.url.hostname)):
        raise HTTPException(403, f"without {KEY_VARIABLE} on the server, only localhost is answered")
