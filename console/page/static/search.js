// The search box.

import { SAVINGS } from "./answer.js";
import { byId } from "./dom.js";
import { serial } from "./serial.js";

export function startSearch({ ask, change }) {
  const box = byId("search");

  const suggest = serial(async () => {
    const text = box.value.trim();
    const { subjects = [] } = text ? await ask("search", { text }).catch(() => ({})) : {};
    byId("found").replaceChildren(...subjects.map((subject) => new Option(subject)));
  });

  async function explainTyped() {
    const text = box.value.trim();
    if (!text) return;
    const isWhole = text === SAVINGS || /^(pod|node|pool|launch|room|fleet|request)s?\//.test(text);
    const { subjects = [] } = isWhole ? {} : await ask("search", { text }).catch(() => ({}));
    change({ why: isWhole ? text : (subjects[0] ?? `pod/${text}`) });
  }

  // Picking a suggestion is an input event without typing.
  box.addEventListener("input", (event) => (/^(insertText|delete|insertFromPaste|insertComp)/.test(event.inputType) ? suggest() : explainTyped()));
  byId("ask").addEventListener("submit", (event) => {
    event.preventDefault();
    explainTyped();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input:not([type=range])")) return;
    event.preventDefault();
    box.select();
  });
}
