"""Signed webhooks, in the Standard Webhooks format, that cannot be aimed inside the operator's network."""

import asyncio
import base64
import contextlib
import hmac
import socket
import ssl
import time
from ipaddress import IPv4Address, IPv6Address, ip_address

import httpx
from django.conf import settings

from common.errors import Invalid, Unavailable
from machines.network.addresses import is_public

TIMEOUT_S = 10


def permitted(address: IPv4Address | IPv6Address) -> bool:
    return is_public(address) or any(address in network for network in settings.ROOST_WEBHOOK_NETWORKS)


def addresses_of(url: str) -> list[str]:
    """Resolve the URL's host. The URL is refused if any of its addresses is not permitted."""
    try:
        target = httpx.URL(url)
        if target.scheme not in ("http", "https") or not target.host or not 0 <= (target.port or 0) < 2**16:
            raise Invalid("webhook_url: give a URL such as https://example.com/hook.")
        answers = socket.getaddrinfo(target.raw_host, None, type=socket.SOCK_STREAM)
    except (httpx.InvalidURL, UnicodeError) as error:
        raise Invalid(f"webhook_url: this is not a URL ({error}).") from None
    except socket.gaierror:
        raise Invalid(f"webhook_url: the name {target.host} does not resolve.") from None
    addresses = [ip_address(answer[4][0]) for answer in answers]
    if not all(map(permitted, addresses)):
        raise Invalid(
            f"webhook_url: {target.host} is an internal address. The operator can allow it in ROOST_WEBHOOK_NETWORKS.",
            code="webhook_forbidden",
        )
    return [str(address) for address in addresses]


def post(url: str, secret: str, message_id: str, body: bytes) -> None:
    """Sign and send a webhook, and raise unless the receiver answers 2xx in time.

    Redirects are not followed, and no reply's body is read.
    """
    timestamp = str(int(time.time()))
    key = base64.b64decode(secret.removeprefix("whsec_"))
    signature = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "Roost",
        "Webhook-Id": message_id,
        "Webhook-Timestamp": timestamp,
        "Webhook-Signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    addresses = addresses_of(url)
    try:
        # One deadline for the whole exchange: httpx's own timeouts start again with every byte.
        status = asyncio.run(asyncio.wait_for(_send(httpx.URL(url), addresses, headers, body), TIMEOUT_S))
    except TimeoutError:
        raise Unavailable(f"The webhook did not answer within {TIMEOUT_S} s.") from None
    except httpx.HTTPError as error:
        raise Unavailable(f"The webhook could not be reached: {str(error)[:200] or type(error).__name__}") from None
    if not httpx.codes.is_success(status):
        raise Unavailable(f"The webhook answered {status}.")


async def _send(url: httpx.URL, addresses: list[str], headers: dict[str, str], body: bytes) -> int:
    """Post to the addresses that were checked, and return the status. A second lookup could give other addresses."""
    timeout = httpx.Timeout(None, connect=TIMEOUT_S / len(addresses))
    async with httpx.AsyncClient(verify=ssl.create_default_context(), trust_env=False, timeout=timeout) as client:

        async def send_to(address: str) -> int:
            async with client.stream(
                "POST",
                url.copy_with(host=address),
                headers=headers | {"Host": url.netloc.decode()},
                content=body,
                extensions={"sni_hostname": url.raw_host.decode()},
            ) as response:
                return response.status_code

        for address in addresses[:-1]:
            with contextlib.suppress(httpx.ConnectError, httpx.ConnectTimeout):
                return await send_to(address)
        return await send_to(addresses[-1])
