// What is shown (the cluster, the time and the question) lives in the address, so a link shows someone else the same.

import { AnswerPanel, SAVINGS } from "./answer.js";
import { DecisionList } from "./decisions.js";
import { byId, el, fill, options, stamp } from "./dom.js";
import { showFleets } from "./fleets.js";
import { NodeMap } from "./map.js";
import { showCounts, showGangs, showLists, showPools, showSavings } from "./panels.js";
import { startSearch } from "./search.js";
import { serial } from "./serial.js";
import { fetchWithToken, onToken } from "./token.js";

const SECOND = 1e6;
const POLL_MS = 1000;
const RETRY_MS = 3000;
const SLOW_POLL_MS = 30000;
const STEPS = 1000;

const view = { cluster: null, time: null, why: null, resource: "cpu" };
const map = new NodeMap(byId("map"), byId("pointed"), (subject) => change({ why: subject }));
const answerPanel = new AnswerPanel({ view, ask, change });
const decisions = new DecisionList({ view, ask });
let frame = null;
let trouble = "";
let savingsDue = 0;
let isDragging = false;

async function ask(question, query = {}) {
  const given = Object.entries({ cluster: view.cluster, time: view.time, ...query }).filter(([, value]) => value !== null);
  const response = await fetchWithToken(`page/${question}?${new URLSearchParams(given)}`).catch((error) => {
    throw error instanceof TypeError ? new Error("the server does not answer") : error;
  });
  const body = await response.json().catch(() => ({ message: `the server answered ${response.status}` }));
  if (!response.ok) throw new Error(body.message);
  return body;
}

let poll = null;
let drawnFor = "";

const refresh = serial(async (isCurrent) => {
  clearTimeout(poll);
  const wanted = JSON.stringify([view.cluster, view.time, view.resource]);
  document.querySelector("main").classList.toggle("stale", wanted !== drawnFor);
  try {
    const answer = await ask("state", { resource: view.resource, have: wanted === drawnFor ? frame.offset : null });
    [frame, drawnFor, trouble] = [{ ...frame, ...answer }, wanted, ""];
    draw();
    answerPanel.followPublished(frame.feed);
  } catch (error) {
    trouble = error.message;
  }
  showBanners();
  if (!isCurrent()) return;
  document.querySelector("main").classList.toggle("stale", Boolean(trouble));
  const wait = trouble ? RETRY_MS : !frame.caughtUp ? 0 : frame.live && view.time === null ? POLL_MS : null;
  // A hidden tab asks nothing, so that the replay process can stop.
  if (wait !== null) poll = setTimeout(() => document.hidden || refresh(), wait);
});

function draw() {
  if (!frame) return;
  document.title = `${frame.cluster} · deadreckon`;
  showCounts(frame);
  options(byId("resource"), [...new Set([...frame.resources, view.resource])], view.resource);
  map.show(frame.nodes, frame.nodeNotes, frame.resource, byId("filter").value, byId("order").value);
  showLists(frame);
  showPools(frame);
  showGangs(frame);
  byId("fleets-panel").hidden = !frame.fleets.total;
  showFleets(byId("fleets"), frame, view.time);
  decisions.show(frame);
  showTime();
  byId("savings-panel").hidden = frame.mode !== "shadow";
  if (frame.mode === "shadow" && frame.caughtUp && performance.now() > savingsDue) {
    savingsDue = Infinity;
    refreshSavings();
  }
}

function showTime() {
  const slider = byId("slider");
  const isEmpty = frame.first === null;
  const time = view.time ?? frame.last;
  slider.disabled = isEmpty || frame.last === frame.first;
  if (!isDragging) slider.value = slider.disabled ? STEPS : (STEPS * (time - frame.first)) / (frame.last - frame.first);
  slider.setAttribute("aria-valuetext", stamp(time));
  byId("clock").textContent = isEmpty ? "" : `${stamp(time).slice(0, 19).replace("T", " ")} UTC · offset ${frame.offset}`;
  byId("latest").textContent = frame.live ? "Live" : "End";
  byId("latest").setAttribute("aria-pressed", view.time === null);
}

function showBanners() {
  const banners = [];
  if (trouble) banners.push(["bad", `Not up to date: ${trouble}.`]);
  if (frame) {
    const [tone, mode] = modeOf(frame);
    Object.assign(byId("mode"), { className: `badge ${tone}`, textContent: mode, hidden: false });
    if (frame.tooNew) banners.push(["bad", `Not up to date: ${frame.tooNew}.`]);
    if (frame.halted) banners.push(["bad", `Halted: ${frame.halted}.`]);
    else if (frame.first === null && !frame.tooNew) banners.push(["warn", `The history has no entries of cluster ${frame.cluster}.`]);
    if (frame.paused) banners.push(["bad", "Paused: nothing is decided, and timers stand still, until deadreckon resume."]);
    else if (frame.notActingBecause) banners.push(["bad", `Not acting: ${frame.notActingBecause}.`]);
    for (const note of frame.silences) banners.push(["bad", note]);
    if (frame.overdue && !frame.tooNew) banners.push(["bad", frame.overdue]);
    if (frame.disputedFrom !== null && !frame.halted) {
      const doubt = "so what is drawn may not be the model that decided. deadreckon verify shows the differences.";
      banners.push(["bad", `From offset ${frame.disputedFrom} on, a replay decides otherwise than was recorded, ${doubt}`]);
    }
    if (!frame.hasRecord) banners.push(["warn", "The source has no recorded commands: every decision shown is recomputed, and none was sent."]);
    if (frame.mode === "shadow") banners.push(["warn", "Shadow mode: this is what deadreckon would do. Nothing is applied."]);
    if (!frame.caughtUp) banners.push(["warn", `Replaying the history: at offset ${frame.offset}.`]);
    if (view.time !== null && frame.live) banners.push(["warn", "This is the past. Press Live to follow the cluster again."]);
  } else if (!trouble) banners.push(["quiet", "Reading the history…"]);
  fill(byId("banners"), banners, () => banners.map(([tone, text]) => el("p", tone, text)));
}

function modeOf({ halted, paused, stale, overdue, notActingBecause, mode, offset }) {
  if (halted || paused) return ["bad", halted ? "Halted" : "Paused"];
  if (stale || overdue) return ["bad", "Stale"];
  if (notActingBecause) return ["bad", "Not acting"];
  if (offset < 0) return ["quiet", "No entries"];
  return mode === "shadow" ? ["warn", "Shadow"] : ["good", "Acting"];
}

const refreshSavings = serial(async () => {
  if (!byId("savings").hasChildNodes()) byId("savings").append(el("p", "quiet", "Working it out…"));
  const started = performance.now();
  await ask("savings").then(showSavings, (error) => byId("savings").replaceChildren(el("p", "bad", error.message)));
  // On a large cluster this takes long, and must not keep the replay process busy for ever.
  if (savingsDue) savingsDue = performance.now() + Math.max(SLOW_POLL_MS, 10 * (performance.now() - started));
});

const refreshClusters = serial(async () => {
  const { own, clusters } = await ask("clusters", { cluster: null, time: null }).catch(() => ({}));
  if (!clusters) return void setTimeout(() => document.hidden || refreshClusters(), RETRY_MS);
  // A worker may serve many clusters, and none of its own name.
  if (view.cluster === null && clusters.length && !clusters.includes(own)) change({ cluster: clusters[0] }, true);
  const chosen = view.cluster ?? own;
  options(byId("cluster"), [...new Set([...clusters, chosen])], chosen);
});

function change(changes, replace = false) {
  const given = Object.entries({ ...view, ...changes }).filter(([key, value]) => value !== null && `${key}=${value}` !== "resource=cpu");
  history[replace ? "replaceState" : "pushState"](null, "", `#${new URLSearchParams(given)}`);
  followAddress();
}

function followAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const before = { ...view };
  view.cluster = given.get("cluster") || null;
  view.time = /^\d{1,16}$/.test(given.get("time")) ? Number(given.get("time")) : null;
  view.why = given.get("why") || null;
  view.resource = given.get("resource") || "cpu";
  const moved = view.cluster !== before.cluster || view.time !== before.time;
  if (moved) savingsDue = 0;
  if (view.cluster !== before.cluster) refreshClusters();
  if (moved || view.resource !== before.resource) refresh();
  if (view.why !== before.why) openAnswer(before.why);
  if (moved || view.why !== before.why) answerPanel.refresh();
}

function openAnswer(previous) {
  answerPanel.open(previous);
  map.chosen = view.why?.startsWith("node/") ? view.why.slice("node/".length) : view.why?.startsWith("launch/") ? view.why : null;
  draw();
}

function travel(time) {
  if (frame && frame.first !== null) change({ time: time >= frame.last ? null : Math.max(Math.round(time), frame.first) }, true);
}

const on = (id, type, handler) => byId(id).addEventListener(type, handler);
on("cluster", "change", (event) => change({ cluster: event.target.value, time: null, why: null }));
on("resource", "change", (event) => change({ resource: event.target.value }, true));
on("filter", "input", draw);
on("order", "change", draw);
on("slider", "input", (event) => travel(frame.first + ((frame.last - frame.first) * event.target.value) / STEPS));
on("slider", "pointerdown", () => (isDragging = true));
on("earlier", "click", () => travel((view.time ?? frame?.last) - SECOND));
on("later", "click", () => travel((view.time ?? frame?.last) + SECOND));
on("latest", "click", () => change({ time: null }));
on("savings-more", "click", () => change({ why: SAVINGS }));
onToken(() => Promise.all([refresh(), refreshClusters(), answerPanel.refresh()]));
document.addEventListener("click", (event) => {
  const subject = event.target.closest("a")?.dataset.subject;
  if (!subject || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  change({ why: subject });
});
document.addEventListener("visibilitychange", () => document.hidden || Promise.all([refresh(), refreshClusters()]));
for (const type of ["pointerup", "pointercancel"]) window.addEventListener(type, () => (isDragging = false));
window.addEventListener("popstate", followAddress);
window.addEventListener("resize", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
setInterval(() => document.hidden || !frame?.live || refreshClusters(), SLOW_POLL_MS);

startSearch({ view, ask, change });
showBanners();
followAddress();
refresh();
refreshClusters();
