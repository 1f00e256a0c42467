// The list of decisions, its filter and its pages.

import { byId, clock, day, el, fill, link, stamp } from "./dom.js";
import { keepingFocus } from "./focus.js";
import { readingBack, serial } from "./serial.js";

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

const FILTERS = ["type", "namespace", "subject"];
const PAGE = 60;
const TYPING_MS = 300;
// A mouse that was left lying on the list must not hide what happens next.
const HOLD_MS = 10_000;

// The newest of all come with each frame. Older ones, and those of a filter, are asked for.
export class DecisionList {
  #frame = null;
  #shownFor = "";
  // Where each page after the first begins, up to the one that is shown.
  #starts = [];
  #page = null;
  #pageOf = "";
  #next = null;
  #typing = null;
  #isPointedAt = false;
  #hold = null;
  #rows = new Map();

  constructor({ view, ask, change }) {
    Object.assign(this, { view, ask });
    // A finger leaves when it is lifted, though what it touched goes on matching :hover.
    const release = () => {
      this.#isPointedAt = false;
      requestAnimationFrame(() => this.#draw());
    };
    const hold = () => {
      this.#isPointedAt = true;
      clearTimeout(this.#hold);
      this.#hold = setTimeout(release, HOLD_MS);
    };
    for (const type of ["pointerenter", "pointermove", "wheel"]) byId("feed").addEventListener(type, hold, { passive: true });
    byId("feed").addEventListener("pointerleave", release);
    const turns = { older: () => [...this.#starts, this.#next], newer: () => this.#starts.slice(0, -1), newest: () => [] };
    for (const id in turns) byId(id).addEventListener("click", () => byId(id).ariaDisabled === "true" || this.#turnTo(turns[id]()));
    const apply = () => {
      clearTimeout(this.#typing);
      this.#typing = null;
      change(Object.fromEntries(FILTERS.map((name) => [name, byId(`only-${name}`).value.trim()])), true);
    };
    byId("only").addEventListener("change", apply);
    byId("only").addEventListener("input", () => {
      clearTimeout(this.#typing);
      this.#typing = setTimeout(apply, TYPING_MS);
    });
  }

  show(frame) {
    const { view } = this;
    this.#frame = frame;
    for (const name of this.#typing ? [] : FILTERS) if (byId(`only-${name}`).value.trim() !== view[name]) byId(`only-${name}`).value = view[name];
    const types = [...new Set(frame.feed.flatMap(({ type }) => [type, type.split(".")[0]]))].sort();
    fill(byId("types"), types, () => types.map((type) => new Option(type)));
    const wanted = JSON.stringify([frame.cluster, view.time, ...FILTERS.map((name) => view[name])]);
    if (wanted !== this.#shownFor) {
      this.#shownFor = wanted;
      this.#turnTo([]);
    } else if (this.#isAsked && (this.#page?.failed || (!this.#starts.length && this.#pageOf !== JSON.stringify([frame.offset, frame.feed])))) this.#load();
    else this.#draw();
  }

  get #isAsked() {
    return this.#starts.length > 0 || FILTERS.some((name) => this.view[name]);
  }

  #turnTo(starts) {
    [this.#starts, this.#page] = [starts, null];
    this.#draw(true);
    byId("feed").scrollTop = 0;
    if (this.#isAsked) this.#load();
  }

  #load = serial(async () => {
    const [starts, known] = [this.#starts, this.#page?.failed ? null : this.#page];
    const query = Object.fromEntries(FILTERS.map((name) => [name, this.view[name]]));
    if (!this.#isAsked) return;
    this.#pageOf = JSON.stringify([this.#frame.offset, this.#frame.feed]);
    // A page that is shown already needs only what has come since, or was not yet settled.
    let [page, before] = [{ items: [] }, starts.at(-1) ?? null];
    for (const goesOn = readingBack(); ; before = page.next) {
      const failure = (error) => ({ items: [], next: null, note: error.message, failed: true });
      const part = await this.ask("decisions", { ...query, before, after: known?.settled ?? null }).catch(failure);
      if (starts !== this.#starts) return;
      page = { ...part, settled: page.settled ?? part.settled, items: [...page.items, ...part.items] };
      if (page.items.length > part.items.length) page = cut(page);
      page.isLooking = page.next !== null && page.items.length < PAGE && goesOn({ readingBack: true });
      if (!known || !page.isLooking) this.#page = known && page.next === null && !page.failed ? continued(page, known) : page;
      this.#draw(!known);
      if (!page.isLooking) return;
    }
  });

  #shown() {
    if (this.#isAsked) return this.#page ?? { items: [], next: null, isLooking: true };
    // A live replay may have begun at a snapshot, with more decisions before it.
    const { feed, live } = this.#frame;
    return { items: feed, next: !live && feed.length < PAGE ? null : after(feed), note: "" };
  }

  #draw(isWanted = false) {
    if (!this.#frame) return;
    const { live, hasRecord } = this.#frame;
    // A moving list cannot be clicked.
    const isHeld = live && this.view.time === null && !this.#starts.length && this.#isPointedAt;
    byId("held").hidden = !isHeld;
    if (isHeld && !isWanted) return;
    const { items, next, note, failed, isLooking } = this.#shown();
    this.#next = next;
    const none = this.#starts.length ? "No older decision." : this.#isAsked ? "No decision matches." : "No decision yet.";
    const last = isLooking ? "Looking…" : failed ? note : [!items.length && next === null && none, note].filter(Boolean).join(" ");
    // A row stays the same element for as long as it is shown, and so keeps the focus and the selection.
    const before = this.#rows;
    const today = day(this.#frame.shownTime);
    const keyed = items.map((decision) => [JSON.stringify([decision, hasRecord, today]), decision]);
    this.#rows = new Map(keyed.map(([key, decision]) => [key, before.get(key) ?? el("li", "", ...row(decision, hasRecord, today))]));
    if (last) this.#rows.set(last, before.get(last) ?? el("li", failed ? "bad" : "quiet", last));
    keepingFocus(byId("feed"), () => arrange(byId("feed"), [...this.#rows.values()]));
    // Not `disabled`, which would take the focus from the one that was just pressed.
    byId("older").ariaDisabled = String(next === null || Boolean(isLooking));
    for (const id of ["newer", "newest"]) byId(id).ariaDisabled = String(!this.#starts.length);
    byId("page-number").textContent = this.#starts.length ? `page ${this.#starts.length + 1}` : "";
  }
}

const placeIn = (id) => id.split("/").slice(-2).map(Number);

// Where the page after these begins. An id in dispute may have a second row, so it is shown again.
function after(items) {
  if (!items.length) return `${Number.MAX_SAFE_INTEGER}/0`;
  const [offset, index] = placeIn(items.at(-1).id);
  return `${offset}/${index + (PROVENANCE[items.at(-1).provenance]?.[0] === "bad" ? 1 : 0)}`;
}

function continued(fresh, known) {
  const items = [...fresh.items, ...known.items.filter(({ id }) => placeIn(id)[0] <= known.settled)];
  return cut({ ...known, settled: fresh.settled, items });
}

function cut(page) {
  const items = page.items.slice(0, PAGE);
  return page.items.length > PAGE ? { ...page, items, next: after(items), note: "" } : page;
}

// Moves no row that is in its place already.
function arrange(list, rows) {
  for (const child of [...list.children]) if (!rows.includes(child)) child.remove();
  rows.forEach((each, index) => list.children[index] === each || list.insertBefore(each, list.children[index] ?? null));
}

function row(decision, hasRecord, today) {
  const tone = TONES.find(([pattern]) => pattern.test(decision.type))?.[1] ?? "";
  const wasSent = decision.provenance.startsWith("sent") && !decision.shadow;
  const isDisputed = PROVENANCE[decision.provenance]?.[0] === "bad";
  const mark = !isDisputed && (decision.shadow || !hasRecord) ? ["would", "would do"] : PROVENANCE[decision.provenance];
  const badge = mark && el("span", `badge ${mark[0]}`, mark[1]);
  const type = el("span", `type ${wasSent ? tone : `quiet ${decision.provenance}`}`, decision.shadow ? `shadow.${decision.type}` : decision.type);
  const where = decision.node ? ["on ", link(`node/${decision.node}`), ": "] : [];
  const time = el("time", "", day(decision.time) !== today && `${day(decision.time)} `, clock(decision.time));
  time.title = stamp(decision.time);
  return [
    el("div", "line", type, decision.subject && link(decision.subject), badge, time),
    el("p", "quiet", ...where, decision.reason),
  ];
}
