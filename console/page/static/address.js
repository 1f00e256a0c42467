// What is shown lives in the address, so a link or a new tab shows the same, and Back and Forward work.

import { parseTime } from "./times.js";

const DEFAULTS = { cluster: null, time: null, why: null, resource: "cpu", order: "name", nodes: "", type: "", namespace: "", subject: "" };

export const view = { ...DEFAULTS };
let ownCluster = null;
let follow = () => {};

// The address of what is shown, with some changes. Every link is made here.
export function addressOf(changes) {
  // Another server, or this one after a restart, may have another cluster of its own.
  const wanted = { ...view, cluster: view.cluster ?? ownCluster, ...changes };
  return `#${new URLSearchParams(Object.entries(wanted).filter(([key, value]) => value !== DEFAULTS[key]))}`;
}

// The address's time, if it is none.
export function unreadableTime() {
  return view.time === null ? new URLSearchParams(location.hash.slice(1)).get("time") : null;
}

export function change(changes, replace = false) {
  const address = addressOf(changes);
  history[replace || address === addressOf({}) ? "replaceState" : "pushState"](null, "", address);
  readAddress();
}

// The server has said which cluster an address without one means.
export function nameOwnCluster(name) {
  if (name === ownCluster) return;
  ownCluster = name;
  view.cluster ??= name;
  renewLinks();
}

// `then` gets the view as it was before each change.
export function onAddress(then) {
  follow = then;
  window.addEventListener("popstate", readAddress);
  readAddress();
}

function readAddress() {
  const [given, before] = [new URLSearchParams(location.hash.slice(1)), { ...view }];
  for (const key in DEFAULTS) view[key] = given.get(key) || DEFAULTS[key];
  view.cluster ??= ownCluster;
  view.time &&= parseTime(view.time);
  renewLinks();
  follow(before);
}

function renewLinks() {
  for (const anchor of document.querySelectorAll("a[data-subject]")) anchor.href = addressOf({ why: anchor.dataset.subject });
}

document.addEventListener("click", (event) => {
  const subject = event.target.closest("a")?.dataset.subject;
  if (!subject || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  change({ why: subject });
});
