// The search box, and its list of what was found.

import { SAVINGS } from "./answer.js";
import { byId, el } from "./dom.js";
import { readingBack, serial } from "./serial.js";

const NOTHING = { text: null, subjects: [], exact: [], gone: [], note: "" };

export function startSearch({ ask, change }) {
  const [box, list] = [byId("search"), byId("found")];
  const typed = () => box.value.trim();
  let found = NOTHING;
  let chosen = -1;
  // Enter was pressed, and the best match is not known yet.
  let isAwaited = false;

  function draw() {
    const rows = found.subjects.map((subject, index) => {
      const [, kind, namespace = "", name] = subject.match(/^([^/]*)\/(.*\/)?(.*)$/s);
      const row = el("li", "", el("span", "kind", kind), el("span", "name", el("span", "quiet", namespace), name));
      if (found.gone.includes(subject)) row.append(el("span", "badge quiet", "gone"));
      return Object.assign(row, { id: `found-${index}`, role: "option", ariaSelected: String(index === chosen) });
    });
    const note = found.note || (rows.length ? "" : "Nothing has that in its name.");
    list.replaceChildren(...rows, ...(note ? [Object.assign(el("li", "quiet", note), { role: "status" })] : []));
    list.hidden = found === NOTHING;
    box.ariaExpanded = String(!list.hidden);
    box.setAttribute("aria-activedescendant", rows[chosen]?.id ?? "");
  }

  function close() {
    [found, chosen, isAwaited] = [NOTHING, -1, false];
    draw();
  }

  function open(subject) {
    close();
    change({ why: subject });
  }

  const look = serial(async (isCurrent) => {
    const text = typed();
    const isWanted = () => isCurrent() && (isAwaited || (document.activeElement === box && found !== NOTHING));
    if (!text) return close();
    if (found === NOTHING) found = { ...NOTHING, note: "Searching…" };
    draw();
    for (const goesOn = readingBack(); isWanted(); ) {
      const answer = await ask("search", { text }).catch((error) => ({ ...NOTHING, note: `Cannot search: ${error.message}.` }));
      if (!isWanted()) return;
      [found, chosen] = [answer, answer.subjects.indexOf(found.subjects[chosen])];
      draw();
      // Further back there may be one of exactly that name.
      const hasMore = goesOn(answer);
      if (isAwaited && (answer.exact.length || !hasMore)) return open(best(text, answer));
      if (!hasMore) return;
    }
  });

  box.addEventListener("input", () => {
    [chosen, isAwaited] = [-1, false];
    look();
  });
  box.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && list.hidden) look();
    else if (step) {
      const places = found.subjects.length + 1;
      chosen = ((chosen + 1 + step + places) % places) - 1;
      draw();
      list.children[chosen]?.scrollIntoView({ block: "nearest" });
    } else if (event.key === "Escape" && !list.hidden) close();
    else return;
    event.preventDefault();
    event.stopPropagation();
  });
  box.addEventListener("blur", () => isAwaited || close());
  window.addEventListener("popstate", close);
  // The box keeps the focus, so that the list is still there for the click.
  list.addEventListener("mousedown", (event) => event.preventDefault());
  list.addEventListener("click", (event) => {
    const subject = found.subjects[[...list.children].indexOf(event.target.closest("li"))];
    if (subject) open(subject);
  });
  byId("ask").addEventListener("submit", (event) => {
    event.preventDefault();
    if (chosen >= 0) return open(found.subjects[chosen]);
    isAwaited = true;
    look();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input:not([type=range])")) return;
    event.preventDefault();
    box.select();
  });
}

// What is spelt out in full is never exchanged for a longer name.
function best(text, { exact, subjects, isSubject }) {
  return exact[0] ?? (isSubject || text === SAVINGS ? text : (subjects[0] ?? `pod/${text}`));
}
