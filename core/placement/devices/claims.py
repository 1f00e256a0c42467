"""A pod's claims as they stand now, or why no node is to be tried for it."""

from collections.abc import Iterator
from typing import NamedTuple

from deadreckon.core.inventory.charges import Thing, tag_for
from deadreckon.core.inventory.ledger import Ledger
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.devices.asks import Ask, Requests, requests_of
from deadreckon.core.placement.devices.cel.selector import compiled
from deadreckon.core.placement.devices.holdings import CLAIM, SUCCESSOR
from deadreckon.core.placement.devices.stock import SLICE, DeviceStock
from deadreckon.core.placement.rule import Refusal
from deadreckon.core.placement.rules.unsupported import UNSUPPORTED
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import PendingCode
from deadreckon.schemas.concerns.devices import INSTALL_CEL
from deadreckon.schemas.kinds.device_class import DEVICE_CLASS
from deadreckon.schemas.kinds.resource_claim import CLAIM_TEMPLATE
from deadreckon.schemas.limits import CLAIM_DEVICES, SELECTOR_WORK

CLASS, TEMPLATE = DEVICE_CLASS.name, CLAIM_TEMPLATE.name
# Wakes every pod with claims: a kind has been listed, or CEL has come or gone.
READINESS = tag_for("DeviceReadiness")

_NOT_MADE = Reason("DeviceClaimNotMade", 'its claim is yet to be made from resourceClaimTemplate "{name}"')
_UNKNOWN = Reason("DeviceObjectUnknown", "{what} is not known")
_UNREADABLE = Reason("Unreadable", "deadreckon cannot read {what}: {fields}")
_DELETED = Reason("DeviceClaimDeleted", "{what} is being deleted")
_NOT_OWNED = Reason("DeviceClaimNotOwned", "{what} was not made for this pod")
_TOO_MANY = Reason("DeviceClaimTooLarge", "{what} asks for {limit}")
_NO_CEL = Reason("CelNotInstalled", f"{{what}} has a CEL selector, for which the workers need `{INSTALL_CEL}`")
_BAD_SELECTOR = Reason("SelectorRefused", "a selector of {what} {problem}")


class Use(NamedTuple):
    """One of a pod's claims. See `ClaimUse`."""

    namespace: str
    claim: str
    template: str
    owner: str
    is_for_successor: bool

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.claim}"


class Claims(NamedTuple):
    # By NAMESPACE/NAME: those that exist, and what has been chosen for those of them that have no allocation yet.
    existing: dict[str, Json]
    promised: dict[str, list[Thing]]
    # NAMESPACE/NAME and UID of the claims of the ask.
    asking: list[tuple[str, str]]
    ask: Ask


class _Unservable(Exception):
    def __init__(self, reason: Reason, code: PendingCode = "WaitingForDevices") -> None:
        self.reason, self.code = reason, code


def claims_of(uses: tuple[Use, ...], ledger: Ledger) -> Claims | Refusal:
    try:
        return _ClaimReader(ledger).read(uses)
    except _Unservable as refused:
        tags = [*wake_tags(uses), *([tag_for(SLICE)] if refused.reason.code == _BAD_SELECTOR.code else ())]
        return Refusal(refused.code, refused.reason, tuple(tags))


def wake_tags(uses: tuple[Use, ...]) -> Iterator[str]:
    yield from (READINESS, tag_for(CLASS))
    for use in uses:
        yield tag_for(CLAIM, use.key) if use.claim else tag_for(TEMPLATE, f"{use.namespace}/{use.template}")


def _named(kind: str, key: str) -> str:
    return f'{kind[0].lower()}{kind[1:]} "{key.rpartition("/")[2]}"'


class _ClaimReader:
    def __init__(self, ledger: Ledger) -> None:
        self._objects, self._stock = ledger.objects, ledger.stock(DeviceStock)

    def read(self, uses: tuple[Use, ...]) -> Claims:
        self._trust(CLAIM)
        found, ask = Claims({}, {}, [], ()), []
        for use in uses:
            if use.is_for_successor:
                template = f"{use.namespace}/{use.template}"
                ask.append(self._requests(self._fact(TEMPLATE, template), _named(TEMPLATE, template)))
                found.asking.append((use.key, SUCCESSOR))
                continue
            claim = found.existing[use.key] = self._claim(use)
            if "allocation" in claim:
                continue
            requests = self._requests(claim, _named(CLAIM, use.key))
            if things := self._stock.holdings.promised(use.key, claim):
                found.promised[use.key] = things
            else:
                ask.append(requests)
                found.asking.append((use.key, claim["uid"]))
        return found._replace(ask=tuple(ask))

    def _trust(self, kind: str) -> None:
        if doubt := self._stock.doubt_about(kind):
            raise _Unservable(doubt)

    def _fact(self, kind: str, key: str) -> Json:
        if (row := self._objects[kind].get(key)) is None:
            self._trust(kind)
            raise _Unservable(_UNKNOWN.about(what=_named(kind, key)))
        if fields := row.fact.get("unreadable"):
            raise _Unservable(
                _UNREADABLE.about(what=_named(kind, key), fields=", ".join(fields)), "UnsupportedConstraint"
            )
        return row.fact

    def _claim(self, use: Use) -> Json:
        if not use.claim:
            # The template's kind is not needed for this, so its absence says nothing.
            if not self._stock.doubt_about(TEMPLATE):
                self._fact(TEMPLATE, f"{use.namespace}/{use.template}")
            raise _Unservable(_NOT_MADE.about(name=use.template))
        claim = self._fact(CLAIM, use.key)
        if "terminating" in claim:
            raise _Unservable(_DELETED.about(what=_named(CLAIM, use.key)))
        if use.owner and claim.get("owner") != use.owner:
            raise _Unservable(_NOT_OWNED.about(what=_named(CLAIM, use.key)))
        return claim

    def _requests(self, fact: Json, what: str) -> Requests:
        spec = fact["spec"]
        self._trust(SLICE)
        if unsupported := spec.get("unsupported"):
            raise _Unservable(UNSUPPORTED.about(what=f"{', '.join(unsupported)} ({what})"), "UnsupportedConstraint")
        if sum(min(each["count"] or 1 for each in request) for request in spec["requests"]) > CLAIM_DEVICES.most:
            raise _Unservable(_TOO_MANY.about(what=what, limit=str(CLAIM_DEVICES)), "UnsupportedConstraint")
        for request in spec["requests"]:
            for alternative in request:
                name = alternative["deviceClass"]
                self._check(self._fact(CLASS, name)["selectors"], _named(CLASS, name))
                self._check(alternative["selectors"], what)
        return requests_of(spec, self._objects[CLASS])

    def _check(self, expressions: list[str], what: str) -> None:
        if expressions and self._stock.lacks_cel():
            raise _Unservable(_NO_CEL.about(what=what), "UnsupportedConstraint")
        for selector in map(compiled, expressions):
            is_slow = selector.cost * len(self._stock.devices) > SELECTOR_WORK.most
            if problem := selector.problem or (f"could take {SELECTOR_WORK}" if is_slow else ""):
                raise _Unservable(_BAD_SELECTOR.about(what=what, problem=problem), "UnsupportedConstraint")
