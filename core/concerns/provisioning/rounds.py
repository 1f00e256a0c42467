"""Plans and buys for one bounded part of a batch. Each stage returns its work, so that a step can stop in between.

gathering --> filling --> stating --> packing --> assigning --> improvising --> ordering

Filling uses the purchases that are on their way. Nothing is bought before the placer has seen the whole plan.
"""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

from deadreckon.core.buying.assigning import Assigner, assign_plain, drafts_of
from deadreckon.core.buying.market import Market
from deadreckon.core.buying.offer_table import OfferTable
from deadreckon.core.buying.offers import OfferKey
from deadreckon.core.buying.packing.packer import PackedNode, pack
from deadreckon.core.buying.planner import by_profile, stating_work
from deadreckon.core.buying.problem import has_rules_about_others, state_problem
from deadreckon.core.buying.sizing import cheapest_two
from deadreckon.core.buying.sketch import Draft, Sketch
from deadreckon.core.concerns.provisioning.demand import Demand
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.inventory.profile import Profile
from deadreckon.core.kernel.state import State
from deadreckon.schemas.pools.plans import ROUND_PODS, ROUND_PROBLEM, RoundPodsRow, RoundRow, StatedProblem

# In placements, of about 50 microseconds each.
SLICE = 400
_PACKER_YIELD = 200
_PLAIN_PER_PLACEMENT = 4
# The packer's yields, by whether more is waiting.
_FULL_EFFORT, _SHARED_EFFORT, _LEAST_EFFORT = 100, 50, 1


class Rounds:
    def __init__(self, state: State, market: Market, demand: Demand) -> None:
        self._state, self._market, self._demand = state, market, demand
        self._pods, self._problem = state.store.table(ROUND_PODS), state.store.table(ROUND_PROBLEM)
        # The packer is no row. After a restore it runs again from the start, as far as the row's cursor.
        self._packer: Generator[None, None, list[PackedNode]] | None = None
        self._stages: dict[str, Callable[[RoundRow], int]] = {
            "gathering": self._gather,
            "filling": self._fill,
            "stating": self._state_problem,
            "packing": self._pack,
            "assigning": self._assign,
            "improvising": self._improvise,
            "ordering": self._order,
        }

    def advance(self, row: RoundRow) -> int:
        return self._stages[row.stage](row)

    def pods(self) -> list[PodInfo]:
        """Those of this round that still wait."""
        return self._waiting(self._pods[""].pods if self._pods else ())

    def clear(self, row: RoundRow) -> None:
        self._pods.drop("")
        self._problem.drop("")
        self._packer = None
        for launch in sorted(row.drafts):
            self._market.purchases.end(launch)

    def _waiting(self, uids: Iterable[str]) -> list[PodInfo]:
        return [pod for pod in map(self._state.pods.get, uids) if pod and self._demand.is_waiting(pod)]

    def _gather(self, row: RoundRow) -> int:
        found = self._demand.gather(row.after)
        row.last, row.has_more_pods, row.has_more_lines = found.last, found.has_more_pods, found.has_more_lines
        work = 2 + found.looked_at // 32 + len(self._state.pods.off_node) // 64
        if not found.pods:
            row.stage = "over"
            return work
        self._pods.put("", RoundPodsRow([pod.uid for pod in found.pods]))
        row.stage = "filling"
        # As if the table were built, since a restored model must slice alike.
        return work + len(self._market.planner.table().offers) // 4

    @contextmanager
    def _sketch(self, row: RoundRow, profiles: Iterable[Profile]) -> Iterator[Sketch]:
        """What is placed in it is kept."""
        state, market, profiles = self._state, self._market, list(profiles)
        choices = market.planner.choices()
        drafts = self._drafts(row, choices.table)
        with state.ledger.trial() as trial:
            sketch = Sketch(state, trial, choices, market.purchases)
            is_ruled = any(
                state.placer.rules.is_entangled(each) or has_rules_about_others(state, each) for each in profiles
            )
            sketch.show_purchases(market.reservations, None if is_ruled else profiles)
            for draft in drafts:
                sketch.show(draft)
            for uid, node in row.homes:
                if (pod := state.pods.get(uid)) and self._demand.is_waiting(pod):
                    sketch.keep_home(pod, node)
            sketch.shown, sketch.work = sketch.work + len(row.homes) // 4, 0
            yield sketch
        row.homes += sketch.homes
        for launch, pods in sorted(sketch.added.items()):
            market.purchases.rows[launch].pods += [pod.uid for pod in pods]
            market.purchases.changed(launch)
            row.has_progressed = True
        self._keep(row, choices.table, sketch.drafts.values())

    def _drafts(self, row: RoundRow, table: OfferTable) -> list[Draft]:
        """Those that can no longer be bought are ended, and their pods wait for the next batch."""
        purchases, drafts = self._market.purchases, []
        for launch, wanted in sorted(row.drafts.items()):
            purchase = purchases.rows.get(launch)
            key = purchase and OfferKey(purchase.pool, purchase.type, purchase.zone, purchase.capacity_type)
            if purchase and key in table.index and table.offers[table.index[key]].expected(launch) == purchase.expected:
                pods = [self._state.pods[uid] for uid in purchase.pods]
                drafts.append(Draft(launch, table.index[key], pods, Counter(dict(wanted))))
            else:
                del row.drafts[launch]
                purchases.end(launch)
        return drafts

    def _keep(self, row: RoundRow, table: OfferTable, drafts: Iterable[Draft]) -> None:
        market = self._market
        for draft in drafts:
            offer = table.offers[draft.offer]
            launch = market.planner.draft(offer, "pods") if draft.is_new else draft.launch
            purchase = market.purchases.rows[launch]
            row.drafts[launch] = sorted((+draft.wanted).items())
            before = purchase.pool, purchase.type, purchase.zone, purchase.capacity_type, purchase.price
            if before != (*offer.key, offer.price) or len(purchase.pods) != len(draft.pods):
                purchase.pool, purchase.type, purchase.zone, purchase.capacity_type = offer.key
                purchase.price, purchase.expected = offer.price, offer.expected(launch)
                purchase.pods = [pod.uid for pod in draft.pods]
                market.purchases.changed(launch)

    def _fill(self, row: RoundRow) -> int:
        uids = self._pods[""].pods
        profiles = {pod.profile for pod in self._waiting(uids[row.cursor :])}
        with self._sketch(row, profiles) as sketch:
            hopeless, among = set[Profile](), {}
            while row.cursor < len(uids) and sketch.work < SLICE:
                for pod in self._waiting([uids[row.cursor]]):
                    if (profile := pod.profile) not in hopeless:
                        if profile not in among and sketch.best(profile, self._state.ledger.grid.present):
                            among[profile] = sketch.outside_drafts(profile)
                        node = sketch.best(profile, among[profile]) if profile in among else None
                        sketch.give(pod, node) if node else hopeless.add(profile)
                row.cursor += 1
        if row.cursor == len(uids):
            row.stage, row.cursor = "stating", 0
        return sketch.shown + sketch.work + len(uids) // 16

    def _state_problem(self, row: RoundRow) -> int:
        at_home = {uid for uid, _ in row.homes}
        if not (lines := by_profile(pod for pod in self.pods() if pod.uid not in at_home)):
            row.stage = "over"
            return 1
        with self._sketch(row, lines) as sketch:
            stated = self._problem.put("", state_problem(self._state, sketch.choices, lines, uses_spare=True))
        row.stage, self._packer = "packing", None
        return sketch.shown + stating_work(stated, len(lines)) + sum(map(len, lines.values())) // 16

    def _pack(self, row: RoundRow) -> int:
        stated = self._problem[""]
        try:
            if self._packer is None:
                shared = _SHARED_EFFORT if row.has_more_pods else _FULL_EFFORT
                self._packer = pack(stated.problem, _LEAST_EFFORT if row.has_more_lines else shared)
                for _ in range(row.cursor):
                    next(self._packer)
            next(self._packer)
        except StopIteration as done:
            return _PACKER_YIELD // 2 + self._draft(row, stated, done.value)
        row.cursor += 1
        return _PACKER_YIELD

    def _draft(self, row: RoundRow, stated: StatedProblem, nodes: list[PackedNode]) -> int:
        planner = self._market.planner
        choices = planner.choices()
        self._keep(row, choices.table, drafts_of(stated, nodes, choices, self._state.pods, planner.zones_in_use()))
        row.stage, row.cursor, self._packer = "assigning", 0, None
        return 3 * len(nodes)

    def _assign(self, row: RoundRow) -> int:
        """Plain pods come first, since others may want to be near them."""
        groups = sorted(enumerate(self._problem[""].groups), key=lambda each: not each[1].is_plain)
        turns = ((number, group.is_plain, uid) for number, group in groups for uid in group.pods)
        ahead = list(islice(turns, row.cursor, row.cursor + SLICE * _PLAIN_PER_PLACEMENT))
        if not ahead:
            row.stage, row.cursor = "improvising", 0
            return 1
        if plain := [(number, uid) for number, is_plain, uid in ahead if is_plain]:
            return self._assign_plain(row, plain)
        with self._sketch(row, {pod.profile for pod in self._waiting(uid for *_, uid in ahead)}) as sketch:
            assigner = Assigner(sketch, uses_spare=True)
            for number, _, uid in ahead:
                if sketch.work >= SLICE:
                    break
                row.cursor += 1
                row.put_off += [pod.uid for pod in self._waiting([uid]) if not assigner.assign(pod, number)]
        return sketch.shown + sketch.work

    def _assign_plain(self, row: RoundRow, turns: list[tuple[int, str]]) -> int:
        table, groups = self._market.planner.table(), dict[int, list[str]]()
        drafts = self._drafts(row, table)
        for number, uid in turns:
            groups.setdefault(number, []).append(uid)
        for number, uids in groups.items():
            row.put_off += [pod.uid for pod in assign_plain(drafts, number, self._waiting(uids))]
        self._keep(row, table, drafts)
        row.cursor += len(turns)
        return len(turns) // _PLAIN_PER_PLACEMENT + len(drafts) // 2

    def _improvise(self, row: RoundRow) -> int:
        if not (pods := self._waiting(row.put_off)):
            row.stage, row.put_off = "ordering", []
            return 1
        hopeless, tried = set[Profile](), 0
        with self._sketch(row, {pod.profile for pod in pods}) as sketch:
            assigner = Assigner(sketch, uses_spare=True)
            while tried < len(pods) and sketch.work < SLICE:
                if pods[tried].profile not in hopeless and not assigner.improvise(pods[tried]):
                    hopeless.add(pods[tried].profile)
                tried += 1
        row.put_off = [pod.uid for pod in pods[tried:] if pod.profile not in hopeless]
        return sketch.shown + sketch.work

    def _order(self, row: RoundRow) -> int:
        market, choices = self._market, self._market.planner.choices()
        drafts = self._drafts(row, choices.table)
        work = 1 + len(drafts) // 2
        # The empty ones give their part of the limits back first.
        for draft in sorted(drafts, key=lambda draft: bool(draft.pods)):
            if work >= SLICE + len(drafts) // 2:
                return work
            if draft.pods and choices.affordable(instead_of=draft.offer)[draft.offer]:
                draft.offer, runner_up = cheapest_two(self._state, choices, draft.offer, draft.pods)
                self._keep(row, choices.table, [draft])
                market.purchases.rows[draft.launch].runner_up = runner_up
                market.purchases.order(draft.launch)
                row.has_progressed = True
            else:
                choices.spend([draft.offer], -1)
                market.purchases.end(draft.launch)
            del row.drafts[draft.launch]
            work += 6 + len({pod.profile for pod in draft.pods}) + len(draft.pods) // 8
        row.stage = "over"
        return work
