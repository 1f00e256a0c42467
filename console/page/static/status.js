// The badge and the banners: how far what is drawn can be trusted. Only a cluster that is acting now is green.

import { unreadableTime } from "./address.js";
import { byId, el, fill } from "./dom.js";
import { stamp } from "./times.js";

export function showStatus(frame, { problem, isHeld, isLoading }) {
  const banners = [];
  const drawn = frame && frame.first !== null ? ` What is drawn is from ${stamp(frame.shownTime)}.` : "";
  if (problem) banners.push(["bad", `Not up to date: ${problem}.${drawn}`]);
  if (frame) banners.push(...troubles(frame), ...caveats(frame, isHeld));
  else if (!problem) banners.push(["quiet", "Reading the history…"]);
  fill(byId("banners"), banners, () => banners.map(([tone, text]) => el("p", tone, text)));
  const [tone, mode] = problem || frame?.tooNew ? ["bad", "Not up to date"] : frame ? modeOf(frame, isLoading) : [];
  Object.assign(byId("mode"), { className: `badge ${tone}`, textContent: mode ?? "", hidden: !mode });
}

function* troubles(frame) {
  if (frame.tooNew) yield ["bad", `Not up to date: ${frame.tooNew}.`];
  if (frame.halted) yield ["bad", `Halted: ${frame.halted}.`];
  else if (frame.first === null && !frame.tooNew) yield ["warn", `The history has no entries of cluster ${frame.cluster}.`];
  if (frame.paused) yield ["bad", "Paused: nothing is decided, and timers stand still, until deadreckon resume."];
  else if (frame.notActingBecause) yield ["bad", `Not acting: ${frame.notActingBecause}.`];
  for (const note of frame.silences) yield ["bad", note];
  if (frame.overdue && !frame.tooNew) yield ["bad", frame.overdue];
  if (frame.disputedFrom !== null && !frame.halted) {
    const doubt = "so what is drawn may not be the model that decided. deadreckon verify shows the differences.";
    yield ["bad", `From offset ${frame.disputedFrom} on, a replay decides otherwise than was recorded, ${doubt}`];
  }
}

function* caveats({ hasRecord, mode, caughtUp, offset, askedTime, shownTime, live, first }, isHeld) {
  const would = "The cluster is drawn as it was seen, and what deadreckon would do is marked.";
  if (!hasRecord) yield ["note", `The source has no recorded commands: every decision shown is recomputed, and none was sent. ${would}`];
  if (mode === "shadow") yield ["note", `Shadow mode: nothing is applied.${hasRecord ? ` ${would}` : ""}`];
  if (!caughtUp) yield ["warn", `Replaying the history: at offset ${offset}.`];
  if (askedTime !== null && askedTime !== shownTime && first !== null) {
    yield ["warn", `The history does not reach ${stamp(askedTime)}. This is its ${askedTime < shownTime ? "start" : "end"}.`];
  }
  if (askedTime !== null && live) yield ["warn", "This is the past. Press Go live to follow the cluster again."];
  if (unreadableTime()) yield ["warn", `The address gives "${unreadableTime()}", which is not a time. This is the latest.`];
  if (isHeld) yield ["warn", "Held at this time until you leave the time field."];
}

function modeOf({ halted, paused, stale, overdue, notActingBecause, mode, offset, hasRecord, live, askedTime, caughtUp }, isLoading) {
  if (halted || paused) return ["bad", halted ? "Halted" : "Paused"];
  if (stale || overdue) return ["bad", "Stale"];
  if (notActingBecause) return ["bad", "Not acting"];
  if (offset < 0) return ["quiet", "No entries"];
  if (mode === "shadow") return ["note", "Shadow"];
  if (!hasRecord) return ["note", "Nothing sent"];
  return live && askedTime === null && caughtUp ? [isLoading ? "quiet" : "good", "Acting"] : ["quiet", "Was acting"];
}
