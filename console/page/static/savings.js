// What consolidation would save. Working that out copies the model, so a large cluster that is acting must be asked.

import { change, view } from "./address.js";
import { SAVINGS } from "./answer.js";
import { amount, byId, clock, counted, el, figure, monthly } from "./dom.js";
import { serial } from "./serial.js";
import { ask } from "./server.js";
import { parseTime } from "./times.js";

const MOST_NODES_UNASKED = 200;
const REST_MS = 5000;
const NAMES = { nodes: "Nodes", cpu: "CPU cores", memory: "Memory" };

export class SavingsPanel {
  #due = 0;
  #offset = null;

  constructor() {
    byId("savings-more").addEventListener("click", () => change({ why: SAVINGS }));
  }

  show(frame) {
    byId("savings-panel").hidden = !frame.counts.nodes;
    if (!byId("savings").hasChildNodes()) this.#put(el("p", "quiet", "Working it out…"));
    if (frame.isApplied && frame.counts.nodes > MOST_NODES_UNASKED) {
      this.#put(el("p", "quiet", "Press Details to work it out. On this many nodes it takes a while."));
    } else if (frame.counts.nodes && frame.caughtUp && frame.askedTime === view.time && this.#isDue(frame)) {
      [this.#due, this.#offset] = [Infinity, frame.offset];
      this.#refresh();
    }
  }

  #isDue({ offset }) {
    return this.#due === 0 || (offset !== this.#offset && performance.now() >= this.#due);
  }

  outdate() {
    this.#due = 0;
    byId("savings").classList.add("stale");
  }

  clear() {
    this.#due = 0;
    this.#put();
  }

  #put(...content) {
    byId("savings").replaceChildren(...content);
    byId("savings").classList.remove("stale");
  }

  #refresh = serial(async (isCurrent) => {
    const started = performance.now();
    const content = await ask("savings").then(figures, (error) => {
      this.#offset = null;
      return [el("p", "bad", error.message)];
    });
    // The cluster or the time has changed meanwhile.
    if (!isCurrent() || this.#due === 0) return;
    this.#put(...content);
    // On a large cluster this takes long, and must not keep the replay process busy for ever.
    this.#due = performance.now() + Math.max(REST_MS, 10 * (performance.now() - started));
  });
}

function figures({ headline, saved, total, price, time, notes }) {
  const of = (part, whole, text) => el("small", "", `of ${text}, ${Math.floor((100 * part) / whole)}%`);
  const shown = Object.entries(saved)
    .filter(([, units]) => units)
    .map(([name, units]) => figure(NAMES[name] ?? name, amount(name, units), "good", of(units, total[name], amount(name, total[name]))));
  if (price?.saved) {
    shown.unshift(figure("Cost a month", monthly(price.saved), "good", of(price.saved, price.now, monthly(price.now))));
  }
  const asOf = `As of ${clock(parseTime(time))}`;
  return [
    shown.length > 0 && el("dl", "figures", ...shown),
    el("p", "", headline),
    notes.length ? el("details", "quiet small", el("summary", "", `${asOf}, with ${counted(notes.length, "caveat")}`), ...notes.map((note) => el("p", "", note))) : el("p", "quiet small", asOf),
  ].filter(Boolean);
}
