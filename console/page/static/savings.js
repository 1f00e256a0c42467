// What consolidation would save. Working that out copies the model, so a large cluster that is acting must be asked.

import { change, view } from "./address.js";
import { SAVINGS } from "./answer.js";
import { amount, byId, clock, counted, el, figure, fill, monthly } from "./dom.js";
import { serial } from "./serial.js";
import { ask } from "./server.js";
import { ageOf, duration, OUTDATED, parseTime, SECOND } from "./times.js";

const MOST_NODES_UNASKED = 200;
const REST_MS = 500;
const PROMPT_MS = 300;
const NAMES = { nodes: "Nodes", cpu: "CPU cores", memory: "Memory" };

export class SavingsPanel {
  #due = 0;
  #offset = null;
  #frame = null;
  // The answer that is shown.
  #saved = null;

  constructor() {
    byId("savings-more").addEventListener("click", () => change({ why: SAVINGS }));
  }

  show(frame) {
    this.#frame = frame;
    byId("savings-panel").hidden = !frame.counts.nodes;
    if (!byId("savings").hasChildNodes()) this.#put(el("p", "quiet", "Working it out…"));
    if (frame.isApplied && frame.counts.nodes > MOST_NODES_UNASKED) {
      this.#put(el("p", "quiet", "Press Details to work it out. On this many nodes it takes a while."));
    } else if (frame.counts.nodes && frame.caughtUp && frame.askedTime === view.time && this.#isDue(frame)) {
      [this.#due, this.#offset] = [Infinity, frame.offset];
      this.#refresh();
      // Most answers come at once, and the line would only flicker.
      return void setTimeout(() => this.#showTime(), PROMPT_MS);
    }
    this.#showTime();
  }

  // The map moves on while the saving is worked out, and a second can empty a node.
  #showTime() {
    const [saved, gap] = [this.#saved, ageOf(this.#saved, this.#frame)];
    const apart = `${Math.abs(gap) < SECOND ? "under 1 s" : duration(Math.abs(gap))} ${gap > 0 ? "before" : "after"} the map`;
    const isOutdated = Math.abs(gap) >= OUTDATED;
    const asOf = !saved ? "" : gap ? `As of ${clock(parseTime(saved.time))}, ${apart}` : "As of the map's time";
    // Else a node that is drawn full would seem to go without a move.
    const leaving = saved?.saved.nodes ? this.#frame.terminating : 0;
    byId("savings-time").textContent = leaving ? `${asOf}. The map has ${counted(leaving, "terminating pod")}, counted here as gone.` : asOf;
    byId("savings-time").className = isOutdated ? "warn" : "quiet";
    byId("savings").classList.toggle("outdated", isOutdated);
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
    this.#saved = null;
    fill(byId("savings"), content.map((each) => each.textContent), () => content);
    byId("savings").classList.remove("stale");
    this.#showTime();
  }

  #refresh = serial(async (isCurrent) => {
    const started = performance.now();
    const saved = await ask("savings", { have: this.#offset }).catch((error) => error);
    // The cluster or the time has changed meanwhile.
    if (!isCurrent() || this.#due === 0) return;
    if (saved instanceof Error) {
      this.#offset = null;
      this.#put(el("p", "bad", saved.message));
    } else {
      this.#put(...figures(saved, byId("savings").querySelector("details")?.open));
      this.#saved = saved;
      this.#showTime();
    }
    // On a large cluster this takes long, and must not keep the replay process busy for ever.
    this.#due = performance.now() + Math.max(REST_MS, 10 * (performance.now() - started));
  });
}

function figures({ headline, saved, total, price, notes }, areCaveatsOpen = false) {
  const of = (part, whole, text) => el("small", "", `of ${text}, ${Math.floor((100 * part) / whole)}%`);
  const shown = Object.entries(saved)
    .filter(([, units]) => units)
    .map(([name, units]) => figure(NAMES[name] ?? name, amount(name, units), "good", of(units, total[name], amount(name, total[name]))));
  if (price?.saved) {
    shown.unshift(figure("Cost a month", monthly(price.saved), "good", of(price.saved, price.now, monthly(price.now))));
  }
  const caveats = el("details", "quiet small", el("summary", "", counted(notes.length, "caveat")), ...notes.map((note) => el("p", "", note)));
  caveats.open = areCaveatsOpen;
  return [
    shown.length > 0 && el("dl", "figures", ...shown),
    el("p", "", headline),
    notes.length > 0 && caveats,
  ].filter(Boolean);
}
