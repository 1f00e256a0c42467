// The lists of waiting pods, VM slots, pools and gangs.

import { byId, counted, el, fill, link, meter, number } from "./dom.js";
import { duration, SECOND } from "./times.js";

const SLOTS_DRAWN = 16;
const NEAR_LIMIT = 0.9;
const STAGES = {
  stuck: "fits nowhere",
  backoff: "backing off",
  grouped: "with its gang",
  parked: "rejected by its checks",
  elsewhere: "another scheduler's",
};
const GANG_TONES = { running: "good", starting: "good", partial: "bad", refused: "bad", unknown: "bad", empty: "quiet", finished: "quiet" };

const badge = (tone, text) => el("span", `badge ${text.startsWith("would ") ? "would" : tone}`, text);
const joined = (...parts) => parts.filter(Boolean).join(", ");

function list(id, data, none, row) {
  fill(byId(id), data, ({ items, total }) => [
    ...items.map((item) => el("li", "", ...row(item))),
    total > items.length && el("li", "quiet", `and ${number(total - items.length)} more`),
    !total && el("li", "quiet", none),
  ]);
}

function optionalList(id, data, isShown, row) {
  byId(`${id}-panel`).hidden = !(isShown && data.total);
  list(id, data, "", row);
}

// The text is part of each item, so that the list is drawn again when it changes.
const timed = (data, text) => ({ ...data, items: data.items.map((item) => ({ ...item, timer: text(item) })) });

export function showLists({ pending, preparing, preempting, permits, hosts, strays, isApplied, hasRecord, elapsed, notActingBecause }) {
  list("pending", pending, "No pod is pending.", ({ pod, kind, stage, node, scheduler, message }) => [
    el("div", "line", link(`pod/${pod}`), badge(kind === "elsewhere" ? "quiet" : "warn", STAGES[stage] ?? stage)),
    el("p", "quiet", ...(node ? ["We would put it on ", link(`node/${node}`), ". "] : []), kind === "elsewhere" && `It is for ${scheduler}. `, message),
  ]);
  optionalList("preparing", timed(preparing, ({ waited }) => duration(waited + elapsed)), isApplied, ({ pod, node, awaits, timer }) => [
    el("div", "line", link(`pod/${pod}`), badge("warn", timer)),
    el("p", "quiet", "On ", link(`node/${node}`), `, it waits for ${awaits}.`),
  ]);
  optionalList("preempting", preempting, isApplied, ({ pod, node, victims }) => [
    el("div", "line", link(`pod/${pod}`), badge("warn", counted(victims, "victim"))),
    el("p", "quiet", "It waits for space on ", link(`node/${node}`), "."),
  ]);
  optionalList("strays", strays, true, ({ pod, node }) => [
    el("div", "line", link(`pod/${pod}`)),
    el("p", "quiet", "It is bound to ", link(`node/${node}`), ", which is not in the cluster."),
  ]);
  const countdown = ({ left, state }) => {
    if (left === null) return isApplied ? state : `would reject: ${state}`;
    const seconds = `${number(Math.max(Math.ceil((left - elapsed) / SECOND), 0))} s`;
    return isApplied ? `${seconds} left${notActingBecause ? ", stopped" : ""}` : `would wait ${seconds}`;
  };
  optionalList("permits", timed(permits, countdown), true, ({ pod, message, left, timer }) => [
    el("div", "line", link(`pod/${pod}`), badge(left === null ? "bad" : "warn", timer)),
    el("p", "quiet", message),
  ]);
  optionalList("hosts", hasRecord ? hosts : { ...hosts, items: hosts.items.map(unlaunched) }, true, (host) => {
    const count = (wanted) => host.holders.filter(([, state]) => state === wanted).length;
    const [stopping, would] = [count("stopping"), count("unsent")];
    const words = joined(`${host.held - would} of ${host.limit} held`, stopping && `${stopping} stopping`, would && `would launch ${would}`, host.waiting && `${host.waiting} waiting`);
    return [
      el("div", "line", link(`node/${host.node}`), el("span", "slots", ...slots(host))),
      el("p", "quiet", words, host.excluded && el("span", "bad", ", left out: launches fail")),
    ];
  });
}

function unlaunched(host) {
  return { ...host, holders: host.holders.map(([pod, state]) => [pod, state === "launched" || state === "granted" ? "unsent" : state]) };
}

export function showPools({ pools }) {
  byId("pools-price").textContent = `${pools.price} an hour in all`;
  optionalList("pools", pools, true, ({ pool, nodes, launching, price, limits, notes, types, unsent, unsentPrice }) => {
    const kinds = types.map((each) => `${number(each.nodes)} × ${each.type}${each.capacityType === "on-demand" ? "" : ` ${each.capacityType}`} in ${each.zone}`);
    const counts = joined(counted(nodes, "node"), launching && `${number(launching)} coming`);
    return [
      el("div", "line", link(`pool/${pool}`), el("span", "quiet", counts), el("strong", "", `${price} an hour`)),
      el("div", "line", ...limits.map(({ share, text }) => meter(share, unsent ? `${text}, if bought` : text, share >= NEAR_LIMIT ? "full" : ""))),
      el("p", "quiet", joined(...kinds)),
      unsent > 0 && badge("would", `would buy ${counted(unsent, "node")} at ${unsentPrice} an hour`),
      notes.length > 0 && el("p", "warn", notes.join("; ")),
    ];
  });
}

export function showGangs({ gangs, isApplied }) {
  optionalList("gangs", { ...gangs, isApplied }, true, ({ gang, state, message, minMember, members, placed, bound, domain, keeps }) => {
    const counts = joined(
      `${number(isApplied ? placed : bound)} of ${number(members)} placed`,
      minMember !== null && `needs ${number(minMember)}`,
      domain && `in ${domain}`,
      keeps && `${isApplied ? "keeps" : "would keep"} space on ${counted(keeps.nodes, "node")}`,
    );
    const tone = GANG_TONES[state] ?? "warn";
    const standing = !isApplied && (state === "starting" || (state === "running" && !bound)) ? "would start" : state;
    return [
      el("div", "line", link(`podgroup/${gang}`), badge(tone, standing)),
      el("p", "", counts),
      (tone === "warn" || tone === "bad") && el("p", "quiet", message),
    ];
  });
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
