"""A kubeconfig's `auth-provider`. kubectl has only `oidc` left."""

import base64
import contextlib
import time
from pathlib import Path
from urllib.parse import quote_plus

import aiohttp
import orjson
import yaml

from deadreckon.cluster.client.kubeconfig import ProviderEntry, read_document, read_file
from deadreckon.cluster.client.tls import TlsSettings
from deadreckon.schemas.base import BadInput, Json, quoted

# More than the time between two loads, so that no request meets an expired token.
_REFRESH_AHEAD_SECONDS = 70
_TIMEOUT = aiohttp.ClientTimeout(total=30)


async def id_token(provider: ProviderEntry, user: str, user_file: Path) -> str:
    if provider.name != "oidc":
        raise BadInput("", f"`auth-provider` {quoted(provider.name)} is not supported; use an `exec` plugin")
    settings = provider.config
    left = _expiry(settings.get("id-token", "")) - time.time()
    if left > _REFRESH_AHEAD_SECONDS or (left > 0 and not settings.get("refresh-token")):
        return settings["id-token"]
    for field in ("refresh-token", "idp-issuer-url", "client-id"):
        if not settings.get(field):
            raise BadInput("", f"`auth-provider` has no valid `id-token`, and no `{field}` to get one with")
    try:
        answer = await _refresh(settings)
        renewed = {
            "id-token": answer["id_token"],
            "refresh-token": answer.get("refresh_token") or settings["refresh-token"],
        }
    except BadInput:
        raise
    except (aiohttp.ClientError, OSError, KeyError, TypeError, ValueError) as error:
        # Its text can quote the request.
        raise BadInput("", f"the issuer of `auth-provider` gave no token ({type(error).__name__})") from None
    _save(renewed, user, user_file)
    return str(renewed["id-token"])


def _expiry(token: str) -> float:
    with contextlib.suppress(IndexError, KeyError, TypeError, ValueError):
        return float(orjson.loads(base64.urlsafe_b64decode(f"{token.split('.')[1]}=="))["exp"])
    return 0


async def _refresh(settings: dict[str, str]) -> Json:
    authority = base64.b64decode(settings.get("idp-certificate-authority-data", ""))
    tls = TlsSettings(authority or read_file(settings.get("idp-certificate-authority", ""))).context()
    form = {"grant_type": "refresh_token", "refresh_token": settings["refresh-token"]}
    client = {"client_id": settings["client-id"], "client_secret": settings.get("client-secret", "")}
    basic = base64.b64encode(":".join(map(quote_plus, client.values())).encode()).decode()
    async with aiohttp.ClientSession(timeout=_TIMEOUT, trust_env=True) as session:
        discovery = f"{settings['idp-issuer-url'].rstrip('/')}/.well-known/openid-configuration"
        async with session.get(discovery, ssl=tls, raise_for_status=True) as response:
            endpoint = orjson.loads(await response.read())["token_endpoint"]
        # Issuers differ in where they want the client named, and Go's OAuth client tries both too.
        async with session.post(endpoint, data=form, headers={"Authorization": f"Basic {basic}"}, ssl=tls) as response:
            if response.ok:
                return dict(orjson.loads(await response.read()))
        form |= {name: value for name, value in client.items() if value}
        async with session.post(endpoint, data=form, ssl=tls, raise_for_status=True) as response:
            return dict(orjson.loads(await response.read()))


def _save(renewed: Json, user: str, path: Path) -> None:
    """A refresh token may work only once, so kubectl needs the new one too."""
    document = read_document(path)
    for entry in document["users"]:
        if str(entry.get("name")) == user:
            entry["user"]["auth-provider"]["config"] |= renewed
    try:
        path.write_text(yaml.safe_dump(document, sort_keys=False))
    except OSError as error:
        raise BadInput("", f"cannot save the refreshed token in {path}: {error.strerror}") from None
