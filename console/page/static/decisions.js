// The list of decisions.

import { byId, clock, el, fill, link } from "./dom.js";

const TONES = [
  [/unschedulable|reject|warn|unavailable|abandon/, "bad"],
  [/evict|delete|cordon|remove|stop|wait|plan|propose|release|withdraw|unselect/, "warn"],
  [/bind|launch|allocate|ungate|create|provision|reserve/, "good"],
];

// A command that was sent, and that the replay agrees with, has no mark.
const PROVENANCE = {
  "sent-only": ["bad", "sent; a replay differs"],
  "never-sent": ["bad", "never sent"],
  recomputed: ["quiet", "recomputed"],
};

export class DecisionList {
  constructor({ view }) {
    this.view = view;
    byId("feed").addEventListener("pointerleave", () => requestAnimationFrame(() => this.frame && this.show(this.frame)));
  }

  show(frame) {
    this.frame = frame;
    // A moving list cannot be clicked.
    const isHeld = frame.live && this.view.time === null && byId("feed").matches(":hover");
    byId("held").hidden = !isHeld;
    if (isHeld) return;
    fill(byId("feed"), frame.feed, (feed) => [
      ...feed.map((decision) => el("li", "", ...row(decision, frame.hasRecord))),
      !feed.length && el("li", "quiet", "No decision yet."),
    ]);
  }
}

function row(decision, hasRecord) {
  const tone = TONES.find(([pattern]) => pattern.test(decision.type))?.[1] ?? "";
  const wasSent = decision.provenance.startsWith("sent") && !decision.shadow;
  const isDisputed = PROVENANCE[decision.provenance]?.[0] === "bad";
  const mark = !isDisputed && (decision.shadow || !hasRecord) ? ["would", "would do"] : PROVENANCE[decision.provenance];
  const badge = mark && el("span", `badge ${mark[0]}`, mark[1]);
  const type = el("span", `type ${wasSent ? tone : `quiet ${decision.provenance}`}`, decision.shadow ? `shadow.${decision.type}` : decision.type);
  const where = decision.node ? ["on ", link(`node/${decision.node}`), ": "] : [];
  return [
    el("div", "line", type, decision.subject && link(decision.subject), badge, el("time", "", clock(decision.time))),
    el("p", "quiet", ...where, decision.reason),
  ];
}
