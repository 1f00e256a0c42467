"""What placement knows of a pod. Pods that are alike share one profile, and so share its cached work."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

from deadreckon.core.inventory.charges import Thing
from deadreckon.core.inventory.selectors import ANY_POD, PodTerm, label_tag, namespace_tag
from deadreckon.schemas import names
from deadreckon.schemas.base import compact
from deadreckon.schemas.kinds.pod import PodFact
from deadreckon.schemas.kinds.pod_shape import ShapeFact
from deadreckon.schemas.stored.keys import Traits, canonical, key_of, traits_of

# Counted like resources. No real resource has a space in its name.
PODS = "pods"
VM_SLOT = "vm slot"
_MOST_CONTROLLERS = 512
_SPECIAL = frozenset(("claims", "deviceClaims", "gang", "ports"))

# The rules' say on how other pods find this one: its further tags, and its terms that act on later pods.
Marks = Callable[["Profile"], tuple[Iterable[str], tuple[PodTerm, ...]]]


def workload_named(namespace: str, owner: tuple[str, str, str] | None, labels: Mapping[str, str]) -> str:
    """A pod's controller, or nothing. The ReplicaSets of one Deployment are one workload."""
    if owner is None:
        return ""
    kind, name, uid = owner
    if kind == "ReplicaSet" and (template := labels.get("pod-template-hash")):
        return f"{namespace}/Deployment/{name.removesuffix(f'-{template}')}"
    return uid


class Profile:
    """Made from the traits, the scheduler and the image. Pods in one line differ in nothing that decides a fit."""

    def __init__(
        self,
        key: bytes,
        traits: Traits,
        marks: Marks,
        scheduler: str,
        image: str = "",
        other_images: list[int] | None = None,
    ) -> None:
        (namespace, shape, labels, owner, checks), is_resident, is_terminating = traits
        # The traits, and the same as bytes.
        self.traits, self.key = traits, key
        # It chooses the pod's rules. It is no trait, so stored keys and the ledger's charges do not depend on it.
        self.scheduler = scheduler
        # Of its first container. No trait either, so a rule may only score by it.
        self.image, self.other_images = image, other_images
        self.shape: ShapeFact = shape
        self.namespace: str = namespace
        self.labels: dict[str, str] = labels or {}
        self.owner: tuple[str, str, str] | None = owner
        self.resident, self.terminating = is_resident, is_terminating
        self.priority: int = shape.get("priority", 0)
        self.preempts = not shape.get("neverPreempts")
        needs = {**self.shape["requests"], PODS: 1, VM_SLOT: 0 if is_resident else 1}
        self.needs = tuple(sorted([need for need in needs.items() if need[1]]))
        claims = self.shape.get("claims")
        self.holds = tuple(Thing("PersistentVolumeClaim", f"{namespace}/{name}") for name in claims) if claims else ()
        if uses := self.shape.get("deviceClaims"):
            keys = dict.fromkeys(f"{namespace}/{use['claim']}" for use in uses if use["claim"])
            self.holds += tuple(Thing("ResourceClaim", key) for key in keys)
        # NAMESPACE/NAME/API
        self.gang = f"{namespace}/{shape['gang']['name']}/{shape['gang']['api']}" if "gang" in shape else ""
        self.workload = workload_named(namespace, owner, self.labels)
        # Whose replacement it can be.
        fleet = self.labels.get(names.FLEET)
        self.group: str = f"{namespace}/{fleet}" if fleet is not None else owner[2] if owner else ""
        self.is_plain = checks is None and fleet is None and not is_resident and _SPECIAL.isdisjoint(shape)
        # Filled in by `RuleSet` when they are first needed.
        self.applied: Any = None
        self.is_entangled: bool | None = None
        self.has_preferences: bool | None = None
        tags, self.carried = marks(self)
        self.tags = (ANY_POD, namespace_tag(namespace), *map(label_tag, self.labels, self.labels.values()), *tags)

    @cached_property
    def size_order(self) -> tuple[int, int, int]:
        """Sorts the hardest to place first: by extended resources such as GPUs, then CPU, then memory."""
        requests = self.shape["requests"]
        extended = sum(amount for resource, amount in requests.items() if "/" in resource)
        return -extended, -requests.get("cpu", 0), -requests.get("memory", 0)

    @cached_property
    def line_key(self) -> str:
        return key_of(self.key)


class Profiles:
    def __init__(self, marks: Marks) -> None:
        self._marks = marks
        self._known: WeakValueDictionary[tuple[object, ...], Profile] = WeakValueDictionary()
        # By a controller's UID. Its next pod is probably alike, even if the last one has gone.
        self._latest: dict[str, Profile] = {}

    def of(self, fact: PodFact, likely: Profile | None = None) -> Profile:
        traits, scheduler, image = traits_of(fact), fact["scheduler"], fact.get("image", "")
        others = fact.get("otherImages")
        profile = likely or (self._latest.get(fact["owner"][2]) if "owner" in fact else None)
        if (
            profile is None
            or traits != profile.traits
            or scheduler != profile.scheduler
            or image != profile.image
            or others != profile.other_images
        ):
            key, apart = canonical(traits), (scheduler, image, *others) if others else (scheduler, image)
            if (profile := self._known.get((key, *apart))) is None:
                key = compact(key)
                profile = self._known[key, *apart] = Profile(key, traits, self._marks, scheduler, image, others)
            if profile.owner:
                if len(self._latest) >= _MOST_CONTROLLERS:
                    self._latest.clear()
                self._latest[profile.owner[2]] = profile
        # Equal values, so that a thousand replicas keep one copy.
        fact["shape"], fact["namespace"] = profile.shape, profile.namespace
        fact["scheduler"] = profile.scheduler
        if image:
            fact["image"] = profile.image
        if profile.other_images:
            fact["otherImages"] = profile.other_images
        if profile.labels:
            fact["labels"] = profile.labels
        if profile.owner:
            fact["owner"] = profile.owner
        return profile
