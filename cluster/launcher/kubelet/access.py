"""Who may call: a client certificate says who it is, and the cluster's RBAC says whether it may, as for a kubelet."""

import asyncio
from http import HTTPStatus

from deadreckon.cluster.client.api import ConnectionLost, KubeApi, Resource
from deadreckon.cluster.launcher.kubelet.exchange import Exchange, RequestRefused
from deadreckon.schemas.base import quoted

_REVIEWS = Resource("SubjectAccessReview", "authorization.k8s.io/v1", "subjectaccessreviews")
_REVIEW_SECONDS = 20


async def authorize(exchange: Exchange, verb: str, node: str, api: KubeApi) -> str:
    """The caller's name. Raises RequestRefused unless it has `verb` on this node's `nodes/proxy`."""
    # The handshake has verified the certificate. Every kubelet and many users have one from the same CA.
    subject = [pair for part in exchange.writer.get_extra_info("peercert")["subject"] for pair in part]
    user: str = dict(subject).get("commonName", "")
    if not user:
        raise RequestRefused("the client certificate has no common name", HTTPStatus.UNAUTHORIZED)
    spec = {
        "user": user,
        "groups": [*(value for key, value in subject if key == "organizationName"), "system:authenticated"],
        "resourceAttributes": {
            "verb": verb,
            "version": "v1",
            "resource": "nodes",
            "subresource": "proxy",
            "name": node,
        },
    }
    unknown = f"the launcher of {node} cannot check who may call it"
    try:
        async with asyncio.timeout(_REVIEW_SECONDS):
            review = {"apiVersion": _REVIEWS.api_version, "kind": _REVIEWS.kind, "spec": spec}
            reply = await api.request("POST", _REVIEWS.path(), review)
    except (ConnectionLost, TimeoutError):
        raise RequestRefused(f"{unknown}: the API server does not answer", HTTPStatus.INTERNAL_SERVER_ERROR) from None
    if not reply.ok:
        raise RequestRefused(f"{unknown}: {reply.message}", HTTPStatus.INTERNAL_SERVER_ERROR)
    if reply.body.get("status", {}).get("allowed") is not True:
        raise RequestRefused(f"user {quoted(user)} may not {verb} nodes/proxy of {node}", HTTPStatus.FORBIDDEN)
    return user
