// Keeps what is drawn in step with the address and the server. A frame only ever stands under its own cluster and time.

import { change, nameOwnCluster, onAddress, view } from "./address.js";
import { AnswerPanel } from "./answer.js";
import { showCounts } from "./counts.js";
import { DecisionList } from "./decisions.js";
import { byId, options } from "./dom.js";
import { showFleets } from "./fleets.js";
import { NodeMap } from "./map.js";
import { showGangs, showLists, showPools } from "./panels.js";
import { SavingsPanel } from "./savings.js";
import { startSearch } from "./search.js";
import { serial } from "./serial.js";
import { ask } from "./server.js";
import { showStatus } from "./status.js";
import { TimeBar } from "./timebar.js";
import { onToken } from "./token.js";

const POLL_MS = 1000;
const RETRY_MS = 3000;
const SLOW_POLL_MS = 30_000;
// After this long without an answer, what is drawn no longer counts as up to date.
const SILENCE_MS = 5000;

const map = new NodeMap(byId("map"), byId("pointed"), (subject) => change({ why: subject }));
const answerPanel = new AnswerPanel({ view, ask, change });
const decisions = new DecisionList({ view, ask, change });
const savings = new SavingsPanel();
const timeBar = new TimeBar(() => refresh());
let frame = null;
let trouble = "";
let poll = null;
// When the last answer came, or what is wanted changed.
let heardAt = Date.now();

const isDrawn = () => frame !== null && frame.askedTime === view.time && frame.resource === view.resource;
const isFollowing = () => isDrawn() && frame.live && view.time === null;
const isHeld = () => isFollowing() && timeBar.isInUse;

const refresh = serial(async (isCurrent) => {
  clearTimeout(poll);
  const asked = { ...view };
  const have = isDrawn() && !trouble ? frame.offset : null;
  try {
    // A connection may die without a word, so a routine question is soon asked again.
    const answer = await ask("state", { resource: view.resource, have }, have === null ? undefined : SLOW_POLL_MS);
    if (view.cluster !== asked.cluster && view.cluster !== answer.cluster) return;
    [trouble, heardAt] = ["", Date.now()];
    // The answer is only what has changed, and the frame may have gone meanwhile.
    if (have !== null && frame === null) return;
    if (!isHeld()) take(answer, asked);
  } catch (error) {
    trouble = error.message;
  }
  showHealth();
  const wait = trouble ? RETRY_MS : !frame.caughtUp && !isHeld() ? 0 : isFollowing() ? POLL_MS : null;
  // A hidden tab asks nothing, so that the replay process can stop.
  if (wait !== null && isCurrent()) poll = setTimeout(() => document.hidden || refresh(), wait);
});

function take(answer, asked) {
  if (asked.cluster === null && answer.first !== null) nameOwnCluster(answer.cluster);
  const shownTime = Math.max(Math.min(asked.time ?? answer.last, answer.last), answer.first ?? 0);
  // A quiet cluster has no entries, but its timers run on.
  const until = answer.live && asked.time === null && answer.caughtUp && !answer.overdue ? answer.now : shownTime;
  frame = { ...frame, ...answer, askedTime: asked.time, shownTime };
  frame.elapsed = frame.notActingBecause ? 0 : Math.max(until - frame.time, 0);
  draw();
  answerPanel.follow(frame);
}

function draw() {
  if (!frame) return;
  // Of a cluster without entries nothing is known, not even that no pod is pending.
  document.querySelector("main").classList.toggle("empty", frame.first === null);
  document.title = `${frame.cluster} · deadreckon`;
  showCounts(frame);
  options(byId("resource"), [...new Set([...frame.resources, view.resource])], view.resource);
  map.show(frame, view.nodes, view.order);
  showLists(frame);
  showPools(frame);
  showGangs(frame);
  showFleets(frame);
  decisions.show(frame);
  savings.show(frame);
}

function showHealth() {
  const silence = !isDrawn() || isFollowing() || !frame.caughtUp ? Date.now() - heardAt : 0;
  const problem = trouble || (silence > SILENCE_MS ? "the server is silent, or still replaying" : "");
  document.querySelector("main").classList.toggle("stale", Boolean(problem) || !isDrawn());
  showStatus(frame, { problem, isHeld: isHeld(), isLoading: !isDrawn() });
  timeBar.show(frame, isFollowing() && frame.caughtUp && !(problem || frame.overdue || frame.tooNew || isHeld()));
}

let clusters = [];
const showClusters = (chosen) => options(byId("cluster"), [...new Set([...clusters, chosen])].filter(Boolean), chosen);

const refreshClusters = serial(async () => {
  const found = await ask("clusters", { cluster: null, time: null }).catch(() => null);
  if (!found) return void setTimeout(() => document.hidden || refreshClusters(), RETRY_MS);
  clusters = found.clusters;
  // A worker may serve many clusters, and none of its own name.
  if (view.cluster === null && clusters.length && !clusters.includes(found.own)) change({ cluster: clusters[0] }, true);
  showClusters(view.cluster ?? found.own);
});

function leaveCluster() {
  frame = null;
  document.title = [view.cluster, "deadreckon"].filter(Boolean).join(" · ");
  document.querySelector("main").classList.add("empty");
  byId("answer").replaceChildren();
  savings.clear();
  showClusters(view.cluster ?? "");
  refreshClusters();
}

function follow(before) {
  const changed = (...keys) => keys.some((key) => view[key] !== before[key]);
  if (changed("cluster")) leaveCluster();
  if (changed("time")) savings.outdate();
  if (changed("cluster", "time", "resource")) {
    heardAt = Date.now();
    refresh();
  }
  if (changed("why")) answerPanel.open(before.why);
  if (changed("cluster", "time", "why")) answerPanel.refresh();
  map.chosen = view.why?.startsWith("node/") ? view.why.slice("node/".length) : view.why?.startsWith("launch/") ? view.why : null;
  byId("order").value = view.order;
  if (byId("filter").value !== view.nodes) byId("filter").value = view.nodes;
  if (!changed("time")) draw();
  showHealth();
}

const on = (id, type, handler) => byId(id).addEventListener(type, handler);
on("cluster", "change", (event) => change({ cluster: event.target.value, time: null, why: null }));
on("resource", "change", (event) => change({ resource: event.target.value }));
on("order", "change", (event) => change({ order: event.target.value }));
on("filter", "input", (event) => change({ nodes: event.target.value }, true));
onToken(() => Promise.all([refresh(), refreshClusters(), answerPanel.refresh()]));
document.addEventListener("visibilitychange", () => document.hidden || Promise.all([refresh(), refreshClusters()]));
window.addEventListener("resize", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
setInterval(() => document.hidden || !frame?.live || refreshClusters(), SLOW_POLL_MS);
setInterval(showHealth, POLL_MS);

startSearch({ view, ask, change });
onAddress(follow);
refresh();
refreshClusters();
