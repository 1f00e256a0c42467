// The counts and the lists.

import { amount, byId, el, fill, link, number } from "./dom.js";

const SLOTS_DRAWN = 16;
const STAGES = { stuck: "fits nowhere", backoff: "backing off", nominated: "preempting", grouped: "with its gang" };
const GANG_TONES = { running: "good", starting: "good", partial: "bad", refused: "bad", unknown: "bad", empty: "quiet", finished: "quiet" };

const figure = (name, value, tone = "") => el("div", "", el("dt", "", name), el("dd", tone, value));

export function showCounts(frame) {
  fill(byId("counts"), frame.counts, (counts) => [
    figure("Nodes", number(counts.nodes)),
    figure("Pods", number(counts.pods)),
    figure("Pending", number(counts.pending), counts.pending ? "warn" : ""),
    figure("Preparing", number(counts.preparing)),
    figure("Assumed", number(counts.assumed)),
    figure("Reserved", number(Math.max(counts.reserved - counts.preparing, 0))),
    ...(counts.devices ? [figure("Devices allocated", `${number(counts.allocatedDevices)} / ${number(counts.devices)}`)] : []),
    figure("VM slots held", `${number(counts.vm_held)} / ${number(counts.vm_slots)}`),
    figure("Rooms occupied", `${number(counts.rooms_occupied)} / ${number(counts.rooms)}`),
    figure("Draining", number(counts.draining)),
  ]);
}

function list(id, data, none, row) {
  fill(byId(id), data, ({ items, total }) => [
    ...items.map((item) => el("li", "", ...row(item))),
    total > items.length && el("li", "quiet", `and ${number(total - items.length)} more`),
    !total && el("li", "quiet", none),
  ]);
}

export function showLists(frame) {
  list("pending", frame.pending, "No pod is pending.", ({ pod, stage, message }) => [
    el("div", "line", link(`pod/${pod}`), el("span", "badge warn", STAGES[stage] ?? stage)),
    el("p", "quiet", message),
  ]);
  byId("preparing-panel").hidden = !frame.preparing.total;
  list("preparing", frame.preparing, "", ({ pod, node, awaits, waited }) => [
    el("div", "line", link(`pod/${pod}`), el("span", "badge warn", `${number(Math.floor(waited / 1e6))} s`)),
    el("p", "quiet", "On ", link(`node/${node}`), `, it waits for ${awaits}.`),
  ]);
  list("permits", frame.permits, "No pod waits for a check.", ({ pod, state, message, left }) => {
    const badge = left === null ? el("span", "badge bad", state) : el("span", "badge warn", `${Math.ceil(left / 1e6)} s left`);
    return [el("div", "line", link(`pod/${pod}`), badge), el("p", "quiet", message)];
  });
  list("hosts", frame.hosts, "No node hosts VMs.", (host) => {
    const stopping = host.holders.filter(([, state]) => state === "stopping").length;
    const words = [`${host.held} of ${host.limit} held`, stopping && `${stopping} stopping`, host.waiting && `${host.waiting} waiting`];
    return [
      el("div", "line", link(`node/${host.node}`), el("span", "slots", ...slots(host))),
      el("p", "quiet", words.filter(Boolean).join(", "), host.excluded && el("span", "bad", ", left out: launches fail")),
    ];
  });
}

export function showPools({ pools }) {
  byId("pools-panel").hidden = !pools.total;
  byId("pools-price").textContent = `${pools.price} an hour in all`;
  list("pools", pools, "", ({ pool, nodes, launching, price, limits, notes }) => {
    const counts = `${number(nodes)} node${nodes === 1 ? "" : "s"}${launching ? `, ${number(launching)} coming` : ""}`;
    return [
      el("div", "line", link(`pool/${pool}`), el("span", "quiet", counts), el("strong", "", `${price} an hour`)),
      el("div", "line", ...limits.map(limit)),
      notes.length > 0 && el("p", "warn", notes.join("; ")),
    ];
  });
}

export function showGangs({ gangs, nodeNotes }) {
  byId("gangs-panel").hidden = !gangs.total;
  byId("kept-legend").hidden = !Object.values(nodeNotes).some((note) => note.keptFor);
  list("gangs", gangs, "", ({ gang, state, message, minMember, members, placed, domain, keeps }) => {
    const counts = [
      `${number(placed)} of ${number(members)} placed`,
      minMember !== null && `needs ${number(minMember)}`,
      domain && `in ${domain}`,
      keeps && `keeps space on ${number(keeps.nodes)} node${keeps.nodes === 1 ? "" : "s"}`,
    ];
    const tone = GANG_TONES[state] ?? "warn";
    return [
      el("div", "line", link(`podgroup/${gang}`), el("span", "quiet", counts.filter(Boolean).join(", ")), el("span", `badge ${tone}`, state)),
      (tone === "warn" || tone === "bad") && el("p", "quiet", message),
    ];
  });
}

function limit({ share, text }) {
  const meter = Object.assign(el("meter"), { high: 0.9, optimum: 0, value: share });
  return el("label", "limit quiet", meter, text);
}

function slots({ limit, held, holders }) {
  return Array.from({ length: Math.min(Math.max(limit, held), SLOTS_DRAWN) }, (_, index) => {
    if (!holders[index]) return el("span", "slot");
    const [pod, state] = holders[index];
    const slot = link(`pod/${pod}`, "");
    slot.className = `slot ${state}`;
    slot.title = `${pod}: ${state}`;
    return slot;
  });
}

export function showSavings({ headline, saved }) {
  const shown = Object.entries(saved).filter(([, units]) => units);
  byId("savings").replaceChildren(
    el("p", "", headline),
    el("dl", "", ...shown.map(([name, units]) => figure(name, amount(name, units), "good"))),
  );
}
