// The figures at the top. They are of the cluster as it was seen; what we would do stands in the small print.

import { byId, el, figure, fill, monthly, number } from "./dom.js";

const KINDS = { unsent: "we would place", ours: "we cannot place yet", elsewhere: "for other schedulers", gated: "behind our gate" };

const some = (count, text) => count > 0 && `${number(count)} ${text}`;

export function showCounts({ counts, seenCounts: seen, pending, pools, strays, isApplied }) {
  const kinds = Object.entries(KINDS).map(([kind, text]) => some(pending.kinds[kind], text));
  const share = (part, whole) => `${number(part)} / ${number(whole)}`;
  const figures = [
    ["Nodes", number(counts.nodes), "", some(seen.draining, "draining"), some(counts.draining - seen.draining, "we would drain")],
    ["Pods", number(counts.pods), "", some(strays.total, "on missing nodes")],
    ["Pending", number(pending.total), pending.total ? "warn" : "", ...(isApplied && pending.total === counts.pending ? [] : kinds)],
    isApplied && ["Assumed", number(counts.assumed), ""],
    isApplied && ["Reserved", number(counts.reserved), "", some(counts.preparing, "preparing")],
    counts.devices && ["Devices allocated", share(counts.allocatedDevices, counts.devices), ""],
    counts.vm_slots && ["VM slots held", share(seen.vm_held, counts.vm_slots), "", some(counts.vm_waiting, "waiting")],
    seen.rooms && ["Rooms occupied", share(seen.rooms_occupied, seen.rooms), "", some(seen.rooms_ready, "ready")],
    pools.total && ["Cost a month", monthly(pools.perHour), "", `${pools.price} an hour`],
  ].filter(Boolean);
  fill(byId("counts"), figures, () =>
    figures.map(([name, value, tone, ...notes]) => figure(name, value, tone, ...notes.filter(Boolean).map((note) => el("small", "", note)))),
  );
}
