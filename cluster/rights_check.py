"""Asks the API server, again and again, whether a role has the rights that it needs.

A right is missing if a feature that is in use needs it, and it is granted nowhere that matters. Any other gap only gets
a warning, so that a role that was cut to some features or namespaces works, and a stray pod cannot stop the others.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping

import orjson
from cachetools import TTLCache

from deadreckon.cluster.client.api import (
    FLEETS,
    JSON,
    NODES,
    PODS,
    POOLS,
    REVISIONS,
    Body,
    ConnectionLost,
    KubeApi,
    Reply,
    Resource,
)
from deadreckon.cluster.rights import Feature, Need, Right, features_by_right, right_for
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.namespace import NAMESPACE
from deadreckon.schemas.policy import Policy

log = logging.getLogger(__name__)

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_RULES_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
# Rules are listed for a namespace. One that does not exist has only the cluster-wide ones.
_NO_NAMESPACE = "deadreckon-no-such-namespace"
_NAMESPACES = Resource.of(NAMESPACE)
_SECONDS_WHILE_GRANTED = 15
_SECONDS_WHILE_MISSING = 3
# On average. A search of many namespaces is repeated less often.
_REQUESTS_PER_SECOND = 20
_MOST_LISTED = 2000
_MOST_REFUSALS = 1000
# A refused request shows for this long that its feature is in use.
_REFUSAL_SECONDS = 600
_NAMESPACES_NAMED = 5


class _NoAnswer(Exception):
    def __init__(self, reply: Reply) -> None:
        super().__init__(reply.message)
        self.status = reply.status


class RightsCheck:
    def __init__(
        self,
        api: KubeApi,
        needs: Iterable[Need],
        policy: Callable[[], Policy | None] = lambda: None,
        own_namespace: str = "default",
    ) -> None:
        """Without a policy, consolidation counts as in use only once one of its requests is refused."""
        self._api = api
        # Nothing depends on Room objects, and their writer says when they are off.
        self._features = features_by_right(need for need in needs if need[0] != Feature.ROOM_OBJECTS)
        self._policy = policy
        self._own_namespace = own_namespace
        self._refusals: TTLCache[tuple[Right, str], None, float] = TTLCache(_MOST_REFUSALS, _REFUSAL_SECONDS)
        self._refused = asyncio.Event()
        # For a right that only some namespaces grant: the one to try first.
        self._granted_in: dict[Right, str] = {}
        # There are about a hundred rights, so those granted everywhere are asked again only when our rules change.
        self._rules: frozenset[bytes] | None = None
        self._granted_everywhere: set[Right] = set()
        self._has_fleets = False
        self._lists: dict[tuple[str, ...], list[Json] | None] = {}
        self._requests = 0
        self._said: list[tuple[int, str]] = []
        self.granted = asyncio.Event()

    def noting_refusals(self, api: KubeApi) -> KubeApi:
        """For the actuator, whose refused requests show what is needed now."""
        return _RefusalNoter(api, self._note_refusal)

    def _note_refusal(self, right: Right, namespace: str) -> None:
        # Nothing waits for an Event.
        if self._features.get(right, set()) - {Feature.EVENTS}:
            if (right, namespace) not in self._refusals:
                self._refused.set()
            self._refusals[right, namespace] = None
            self._granted_everywhere.discard(right)

    async def run(self) -> None:
        while True:
            self._refused.clear()
            await self.check()
            await asyncio.sleep(max(_SECONDS_WHILE_MISSING, self._requests / _REQUESTS_PER_SECOND))
            if self.granted.is_set():
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_SECONDS_WHILE_GRANTED - _SECONDS_WHILE_MISSING):
                        await self._refused.wait()

    async def check(self) -> None:
        """Sets or clears `granted`. An outage leaves it as it was."""
        self._lists.clear()
        self._requests = 0
        with contextlib.suppress(ConnectionLost):
            try:
                self._conclude(*await self._find_gaps())
            except _NoAnswer as failure:
                if failure.status == 429 or failure.status >= 500:
                    self._say([(logging.WARNING, f"cannot check our rights, and will try again: {failure}")])
                elif (await self._api.request("GET", "/api")).ok:
                    self._conclude([], [f"cannot check our rights, so readiness says nothing of them: {failure}"])
                else:
                    self._conclude([f"the API server refuses us: {failure}"], [])

    def _conclude(self, errors: list[str], warnings: list[str]) -> None:
        if not errors and any(level == logging.ERROR for level, _ in self._said):
            log.info("the rights that were missing are granted, or no longer needed")
        self._say([(logging.ERROR, f"not ready: {each}") for each in errors] + [(logging.WARNING, w) for w in warnings])
        if errors:
            self.granted.clear()
        else:
            self.granted.set()

    def _say(self, lines: list[tuple[int, str]]) -> None:
        for line in lines:
            if line not in self._said:
                log.log(line[0], "%s", line[1])
        self._said = lines

    async def _find_gaps(self) -> tuple[list[str], list[str]]:
        missing: dict[str, list[str]] = {}
        unused: dict[str, list[str]] = {}
        warnings = []
        # While we may: once the right to list them is withdrawn, this is how we know that there are some.
        if (fleets := await self._list(FLEETS, limit="1")) is not None:
            self._has_fleets = bool(fleets)
        await self._review_rules()
        for right, features in self._features.items():
            if right in self._granted_everywhere or await self._allows(right):
                self._granted_everywhere.add(right)
                continue
            used = {each for each in features if await self._is_in_use(each)}
            refused_in = {namespace for refused, namespace in self._refusals if refused == right}
            if not used and not refused_in:
                unused.setdefault(_joined(features, "or"), []).append(str(right))
                continue
            wanted_in = sorted((refused_in | await self._namespaces_using(used)) - {""})
            denied_in = [each for each in wanted_in if not await self._allows(right, each)]
            gap = f"{right} in {_some(denied_in)}" if denied_in and _can_be_local(right) else str(right)
            if not await self._is_granted_in_part(right, wanted_in, denied_in):
                missing.setdefault(_joined(used, "and") if used else _joined(features, "or"), []).append(gap)
            elif denied_in:
                warnings.append(f"missing the right to {gap}, where it is needed; other namespaces are served")
        errors = [f"missing rights for {feature}: {', '.join(gaps)}" for feature, gaps in missing.items()]
        warnings += [f"no cluster-wide rights for {feature}: {', '.join(gaps)}" for feature, gaps in unused.items()]
        return errors, warnings

    async def _review_rules(self) -> None:
        """An authorizer that cannot list its rules, such as a cloud's webhook, makes the answer incomplete."""
        self._requests += 1
        reply = await self._api.request("POST", _RULES_REVIEWS, {"spec": {"namespace": _NO_NAMESPACE}})
        status, before, self._rules = reply.body.get("status") if reply.ok else None, self._rules, None
        if status and not status.get("incomplete"):
            self._rules = frozenset(map(orjson.dumps, status.get("resourceRules") or ()))
        if self._rules is None or self._rules != before:
            self._granted_everywhere.clear()

    async def _is_in_use(self, feature: Feature) -> bool:
        if feature in (Feature.CONSOLIDATION, Feature.REMOVE_HOOK):
            policy = self._policy()
            is_on = policy is not None and policy.consolidation.enabled and not policy.consolidation.dry_run
            return is_on and bool(await self._labelled_node())
        if feature == Feature.FLEETS:
            return self._has_fleets
        return feature in (Feature.WATCHING, Feature.SCHEDULING, Feature.PROVIDER)

    async def _labelled_node(self) -> str:
        nodes = await self._list(NODES, labelSelector=f"{names.CONSOLIDATE}=true", limit="1")
        return nodes[0]["name"] if nodes else ""

    async def _namespaces_using(self, features: set[Feature]) -> set[str]:
        found: list[Json] = []
        if Feature.FLEETS in features:
            found += await self._list(FLEETS) or ()
        if Feature.SCHEDULING in features:
            for ours in self._our_pods():
                found += await self._list(PODS, fieldSelector=f"{ours},spec.nodeName=", limit="500") or ()
        return {each["namespace"] for each in found}

    def _our_pods(self) -> list[str]:
        """A field selector for each of our scheduler names."""
        escapes = {ord(each): f"\\{each}" for each in "\\,="}
        ours = (self._policy() or Policy()).placement.scheduler_names
        return [f"spec.schedulerName={name.translate(escapes)}" for name in ours]

    async def _has_our_pods(self, namespace: str) -> bool:
        return any([await self._list(PODS, namespace, fieldSelector=ours, limit="1") for ours in self._our_pods()])

    async def _is_granted_in_part(self, right: Right, wanted_in: list[str], denied_in: list[str]) -> bool:
        if right.plural == NODES.plural and right.verb not in ("list", "watch"):
            return bool(node := await self._labelled_node()) and await self._allows(right, name=node)
        if not _can_be_local(right):
            return False
        if len(denied_in) < len(wanted_in):
            return True
        others = [each["name"] for each in await self._list(_NAMESPACES) or ()]
        for namespace in dict.fromkeys(
            [self._granted_in.get(right, self._own_namespace), self._own_namespace, *others]
        ):
            # While work is refused elsewhere, a namespace that has none of our pods is no sign that anything works.
            if await self._allows(right, namespace) and (not denied_in or await self._has_our_pods(namespace)):
                self._granted_in[right] = namespace
                return True
        return False

    async def _allows(self, right: Right, namespace: str = "", name: str = "") -> bool:
        attributes = {"verb": right.verb, "group": right.group, "resource": right.plural}
        attributes |= {"subresource": right.subresource, "namespace": namespace, "name": name}
        self._requests += 1
        reply = await self._api.request("POST", _REVIEWS, {"spec": {"resourceAttributes": attributes}})
        if not reply.ok:
            raise _NoAnswer(reply)
        return bool(reply.body.get("status", {}).get("allowed"))

    async def _list(self, resource: Resource, namespace: str = "", **params: str) -> list[Json] | None:
        """The metadata of a first page, or None if we may not list. Asked once in a check."""
        key = (resource.path(namespace), *params.values())
        if key not in self._lists:
            self._requests += 1
            reply = await self._api.request("GET", key[0], params={"limit": str(_MOST_LISTED), **params})
            if not reply.ok and reply.status not in (403, 404):
                raise _NoAnswer(reply)
            items = reply.body.get("items") or ()
            self._lists[key] = None if reply.status == 403 else [each["metadata"] for each in items]
        return self._lists[key]


class _RefusalNoter:
    def __init__(self, api: KubeApi, note: Callable[[Right, str], None]) -> None:
        self._api = api
        self._note = note

    async def request(
        self,
        method: str,
        path: str,
        body: Body = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = JSON,
    ) -> Reply:
        reply = await self._api.request(method, path, body, params=params, content_type=content_type)
        if reply.status == 403:
            self._note(*right_for(method, path))
        return reply

    def watch(self, path: str, params: Mapping[str, str]) -> AsyncGenerator[Json, None]:
        return self._api.watch(path, params)


def _can_be_local(right: Right) -> bool:
    """Whether a grant in one namespace is of any use. Of what we list, only revisions are listed by namespace."""
    if right.verb in ("list", "watch"):
        return right.plural == REVISIONS.plural
    return right.plural not in (NODES.plural, POOLS.plural)


def _joined(features: set[Feature], conjunction: str) -> str:
    return f" {conjunction} ".join(each for each in Feature if each in features)


def _some(namespaces: list[str]) -> str:
    more = len(namespaces) - _NAMESPACES_NAMED
    named = " and ".join(namespaces[:_NAMESPACES_NAMED]) + (f" and {more} more" if more > 0 else "")
    return f"namespace{'s' if len(namespaces) > 1 else ''} {named}"
