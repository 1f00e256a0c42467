// The panel that answers why.

import { byId, el, link, number } from "./dom.js";
import { serial } from "./serial.js";

export const SAVINGS = "savings";

export class AnswerPanel {
  #opener = null;
  // The ids of the open answer's recomputed commands, and of those that it has been asked again for.
  #awaited = new Set();
  #askedAgain = new Set();

  constructor({ view, ask, change }) {
    Object.assign(this, { view, ask });
    byId("again").addEventListener("click", this.refresh);
    byId("close").addEventListener("click", () => change({ why: null }));
    document.addEventListener("keydown", (event) => event.key === "Escape" && view.why !== null && change({ why: null }));
  }

  // The question has changed from `previous`.
  open(previous) {
    const subject = this.view.why;
    this.#awaited.clear();
    this.#askedAgain.clear();
    if (previous === null) this.#opener = document.activeElement;
    byId("why").hidden = subject === null;
    byId("why-title").textContent = subject === SAVINGS ? "Savings" : `Why ${subject}`;
    byId("answer").replaceChildren(el("p", "quiet", "Replaying…"));
    if (subject === null) this.#opener?.focus();
    else if (document.activeElement !== byId("map")) byId("why").focus({ preventScroll: true });
    if (subject !== null) window.scrollTo(0, 0);
  }

  refresh = serial(async (isCurrent) => {
    const [subject, answer] = [this.view.why, byId("answer")];
    if (subject === null) return;
    answer.classList.add("stale");
    const asked = subject === SAVINGS ? this.ask("savings") : this.ask("why", { subject });
    const content = await asked.then(answerOf, (error) => [el("p", "bad", error.message)]);
    const { commands = [] } = await asked.catch(() => ({}));
    if (!isCurrent()) return;
    this.#awaited = new Set(commands.filter(({ provenance }) => provenance === "recomputed").map(({ id }) => id));
    answer.replaceChildren(...content);
    answer.classList.remove("stale");
  });

  // An answer must not go on calling a command recomputed once the record has it.
  followPublished(feed) {
    const settled = feed.filter(({ id, provenance }) => provenance !== "recomputed" && this.#awaited.has(id) && !this.#askedAgain.has(id));
    for (const { id } of settled) this.#askedAgain.add(id);
    if (settled.length) this.refresh();
  }
}

function answerOf({ headline, offset, time, notes, sections }) {
  return [
    el("p", "headline", headline),
    el("p", "quiet", `At offset ${offset}, ${time}`),
    ...notes.map((note) => el("p", "warn", note)),
    ...sections.flatMap((section) => [
      el("h3", "", section.title),
      ...section.notes.map((note) => el("p", "", note)),
      section.rows.length > 0 && el("div", "scroll", table(section)),
      section.more > 0 && el("p", "quiet", `and ${number(section.more)} more`),
    ]),
  ].filter(Boolean);
}

function table({ heads, rows }) {
  const columns = [...heads.keys()].filter((column) => rows.some((row) => row[column]));
  const cell = (value) => {
    const text = value.name ?? value;
    return el("td", text.length <= 28 ? "short" : "", value.kind ? link(`${value.kind}/${text}`) : text);
  };
  return el(
    "table",
    "",
    heads.some(Boolean) && el("thead", "", el("tr", "", ...columns.map((column) => el("th", "", heads[column])))),
    el("tbody", "", ...rows.map((row) => el("tr", "", ...columns.map((column) => cell(row[column]))))),
  );
}
