"""Whether a pod's ResourceClaims can be served on a node, and with which devices."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

from typing_extensions import override

from deadreckon.core import words
from deadreckon.core.inventory.charges import Thing, tag_for
from deadreckon.core.inventory.grid import Grid, Mask
from deadreckon.core.inventory.ledger import Ledger
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.inventory.selectors import Query, Selector
from deadreckon.core.kernel.reasons import Reason
from deadreckon.core.placement.devices.allocator import DEVICES_TAKEN
from deadreckon.core.placement.devices.claims import Claims, Use, claims_of, wake_tags
from deadreckon.core.placement.devices.descriptions import shortage_on
from deadreckon.core.placement.devices.holdings import ADMIN_ACCESS, CLAIM, DEVICE, Purpose, devices_of, reach_of
from deadreckon.core.placement.devices.offers import offer_obstacles
from deadreckon.core.placement.devices.stock import SLICE, DeviceStock
from deadreckon.core.placement.remedy import Remedy
from deadreckon.core.placement.rule import LoadRule, Obstacle, Refusal, Scene
from deadreckon.schemas.limits import CLAIM_CONSUMERS

_OUT_OF_REACH = Reason(
    "DevicesOutOfReach",
    'node(s) could not reach the devices of resourceClaim "{claim}"',
    'cannot reach the devices of resourceClaim "{claim}"',
)
_FULL = Reason(
    "DeviceClaimFull",
    f'node(s) could not be used, since resourceClaim "{{claim}}" would have {CLAIM_CONSUMERS}',
    f'resourceClaim "{{claim}}" would have {CLAIM_CONSUMERS}',
)
_CONTESTED = Reason(
    "DevicesChangingHands",
    'node(s) could not be used while a device of resourceClaim "{claim}" changes hands',
    'a device of resourceClaim "{claim}" changes hands',
)

Uses = tuple[Use, ...]


def uses_of(profile: Profile) -> Uses:
    uses = (
        Use(profile.namespace, each["claim"], each.get("template", ""), each.get("owner", ""), "forSuccessor" in each)
        for each in profile.shape.get("deviceClaims", ())
        if "unneeded" not in each
    )
    return tuple(dict.fromkeys(uses))


def user_tag(priority: int) -> str:
    return f" devices at priority {priority}"


class ResourceClaims(LoadRule[Uses]):
    code = "devices"

    @override
    def constraint(self, profile: Profile) -> Uses | None:
        return (uses_of(profile) or None) if "deviceClaims" in profile.shape else None

    @override
    def tags(self, profile: Profile) -> Iterable[str]:
        return (user_tag(profile.priority),) if "deviceClaims" in profile.shape else ()

    @override
    def refusal(self, constraint: Uses, ledger: Ledger) -> Refusal | None:
        return found if isinstance(found := claims_of(constraint, ledger), Refusal) else None

    @override
    def reject(self, constraint: Uses, scene: Scene) -> list[Obstacle]:
        ledger, stock = scene.ledger, scene.ledger.stock(DeviceStock)
        if isinstance(claims := claims_of(constraint, ledger), Refusal):
            return [Obstacle(claims.reason, ledger.grid.present, claims.tags)]
        with _keeping(claims, ledger):
            found = [each for key in claims.existing for each in _confinements(key, claims, ledger)]
            found += stock.rejected(claims.ask) if claims.ask else ()
        tags = (*wake_tags(constraint), tag_for(SLICE), tag_for(DEVICE))
        return [Obstacle(reason, nodes, tags) for reason, nodes in found]

    @override
    def take(self, constraint: Uses, scene: Scene, node: str) -> Iterable[Thing]:
        if isinstance(claims := claims_of(constraint, scene.ledger), Refusal):
            return ()
        with _keeping(claims, scene.ledger):
            grants = scene.ledger.stock(DeviceStock).allocate(claims.ask, node) if claims.ask else []
        things = [thing for promised in claims.promised.values() for thing in promised]
        for claim, alternative, device in () if isinstance(grants, Reason) else grants:
            purpose = Purpose(*claims.asking[claim], alternative.name)
            things.append(Thing(ADMIN_ACCESS if alternative.is_admin else DEVICE, device.id, str(purpose)))
        return things

    @override
    def beyond_eviction(self, constraint: Uses, scene: Scene) -> Iterator[Mask]:
        ledger, holdings = scene.ledger, scene.ledger.stock(DeviceStock).holdings
        # It is cleared once the pod fits nowhere, and then the pod may fit without anybody's eviction.
        if any(holdings.is_idle(use.key) for use in constraint):
            yield ledger.grid.present
        lower = tuple(user_tag(each) for each in sorted(ledger.priorities) if each < scene.profile.priority)
        for obstacle in self.reject(constraint, scene):
            if lower and obstacle.reason.code in (DEVICES_TAKEN.code, _CONTESTED.code):
                yield obstacle.nodes & (ledger.census.count(Query(lower)) == 0)
            else:
                yield obstacle.nodes

    @override
    def reject_offers(self, constraint: Uses, scene: Scene, offers: Grid) -> Iterator[Obstacle]:
        if not isinstance(claims := claims_of(constraint, scene.ledger), Refusal):
            yield from offer_obstacles(constraint, claims, offers)

    @override
    def describe(self, constraint: Uses, obstacle: Obstacle, scene: Scene, nodes: Sequence[str]) -> Iterator[str]:
        if isinstance(claims := claims_of(constraint, scene.ledger), Refusal):
            return
        if obstacle.reason.code == _OUT_OF_REACH.code:
            claim = claims.existing[f"{scene.profile.namespace}/{dict(obstacle.reason.data)['claim']}"]
            terms = claim.get("allocation", {}).get("nodeTerms")
            yield f"they are at {' or '.join(map(words.selector, terms))}" if terms else "another pod has chosen them"
        elif obstacle.reason.code not in (_FULL.code, _CONTESTED.code):
            stock = scene.ledger.stock(DeviceStock)
            # One without devices says nothing of a selector.
            yield shortage_on(next((each for each in nodes if stock.shelf(each).devices), nodes[0]), claims.ask, stock)

    @override
    def relax_cluster(self, constraint: Uses, obstacle: Obstacle, scene: Scene, remedy: Remedy) -> bool:
        if obstacle.reason != DEVICES_TAKEN:
            return False
        ledger, node, removed = scene.ledger, remedy.node["name"], []
        users = [each for each in ledger.usage(node).loads if isinstance(each, PodInfo) and uses_of(each.profile)]
        with ledger.trial(without=users) as trial:
            for user in sorted(users, key=lambda each: (-each.profile.priority, each.full_name)):
                trial.put_back(user)
                if any(each.nodes[ledger.grid.slots[node]] for each in self.reject(constraint, scene)):
                    trial.lift(user)
                    removed.append(user)
        remedy.removed += removed
        return bool(removed)


def _keeping(claims: Claims, ledger: Ledger) -> AbstractContextManager[None]:
    allocated = [key for key, claim in claims.existing.items() if "allocation" in claim]
    return ledger.stock(DeviceStock).keeping(allocated) if allocated and claims.ask else nullcontext()


def _confinements(key: str, claims: Claims, ledger: Ledger) -> Iterator[tuple[Reason, Mask]]:
    """Where a claim keeps the pod from going, by the devices that it has or is about to get."""
    grid, stock, claim = ledger.grid, ledger.stock(DeviceStock), claims.existing[key]
    holders = ledger.holders.get(Thing(CLAIM, key), ())
    consumers = {uid for *_, uid in claim["reservedFor"]} | {each.uid for each in holders if isinstance(each, PodInfo)}
    if len(consumers) >= CLAIM_CONSUMERS.most:
        yield _FULL.about(claim=claim["name"]), grid.present
    things = claims.promised.get(key, ())
    # Or a victim's replacement would keep the claim from ever being deallocated.
    devices = [*devices_of(claim), *(thing.name for thing in things if thing.kind == DEVICE)]
    if any(any(stock.holdings.rivals(device, key)) for device in devices):
        yield _CONTESTED.about(claim=claim["name"]), grid.present
    if "allocation" in claim:
        yield _OUT_OF_REACH.about(claim=claim["name"]), ~reach_of(claim["allocation"], grid)
    places: set[tuple[Selector, ...] | None] = set()
    for device in (stock.devices.get(thing.name) for thing in things):
        places.add(device.reach if device else ())
    for terms in places - {None}:
        yield _OUT_OF_REACH.about(claim=claim["name"]), ~grid.matching_any(terms or ())
