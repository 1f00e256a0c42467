// The panel that answers why.

import { byId, el, link, number } from "./dom.js";
import { keepingFocus, placeOf } from "./focus.js";
import { readingBack, serial } from "./serial.js";
import { ageOf, duration, OUTDATED } from "./times.js";

export const SAVINGS = "savings";

export class AnswerPanel {
  // Puts the focus, and the window, back where they were when the question was asked.
  #goBack = () => {};
  // The ids of the open answer's recomputed commands, and of those that it has been asked again for.
  #awaited = new Set();
  #askedAgain = new Set();
  #answer = null;
  #frame = null;

  constructor({ view, ask, change }) {
    Object.assign(this, { view, ask });
    byId("again").addEventListener("click", this.refresh);
    byId("close").addEventListener("click", () => change({ why: null }));
    document.addEventListener("keydown", (event) => event.key === "Escape" && view.why !== null && change({ why: null }));
  }

  // The question has changed from `previous`.
  open(previous) {
    const [subject, panel, focused] = [this.view.why, byId("why"), document.activeElement];
    const isElsewhere = focused !== document.body && !panel.contains(focused);
    this.#awaited.clear();
    this.#askedAgain.clear();
    if (subject !== null && (previous === null || isElsewhere)) {
      const [restore, top] = [placeOf(focused), window.scrollY];
      this.#goBack = () => {
        window.scrollTo(0, top);
        restore();
      };
    }
    this.#showAge(null);
    panel.hidden = subject === null;
    byId("why-title").textContent = subject === SAVINGS ? "Savings" : `Why ${subject}`;
    byId("answer").replaceChildren(el("p", "quiet", "Replaying…"));
    if (subject === null) return void (isElsewhere || this.#goBack());
    if (focused !== byId("map")) panel.focus({ preventScroll: true });
    window.scrollTo(0, 0);
  }

  // On a large cluster, or with a long history, an answer comes in parts. Each says what it lacks.
  refresh = serial(async (isCurrent) => {
    const [subject, shown, goesOn] = [this.view.why, byId("answer"), readingBack()];
    if (subject === null) return;
    shown.classList.add("stale");
    this.#showAge(null);
    for (let [quick, hasMore] = [true, true]; hasMore; ) {
      const asked = subject === SAVINGS ? this.ask("savings") : this.ask("why", { subject, quick });
      const answer = await asked.catch((error) => ({ ...error.body, message: error.message }));
      if (!isCurrent()) return;
      [quick, hasMore] = [!answer.tracing, goesOn(answer) || Boolean(answer.tracing)];
      const content = answer.sections ? answerOf(answer) : [el("p", hasMore ? "quiet" : "bad", answer.message)];
      if (answer.readingBack) content.unshift(el("p", "quiet", hasMore ? "Reading further back…" : "Press Refresh to read further back."));
      this.#awaited = new Set(answer.commands?.filter(({ provenance }) => provenance === "recomputed").map(({ id }) => id));
      keepingFocus(shown, () => shown.replaceChildren(...content));
      shown.classList.remove("stale");
      this.#showAge(answer.sections ? answer : null);
      shown.ariaBusy = String(hasMore);
    }
  });

  // An answer holds still to be read, while the map moves on.
  #showAge(answer) {
    this.#answer = answer;
    const age = this.view.time === null && this.#frame?.live ? ageOf(answer, this.#frame) : 0;
    byId("answer-age").hidden = age < OUTDATED;
    byId("answer-age").textContent = `This answer is ${duration(age)} older than the map. Press Refresh for a new one.`;
  }

  follow(frame) {
    this.#frame = frame;
    this.#showAge(this.#answer);
    // An answer must not go on calling a command recomputed once the record has it.
    const settled = frame.feed.filter(({ id, provenance }) => provenance !== "recomputed" && this.#awaited.has(id) && !this.#askedAgain.has(id));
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
