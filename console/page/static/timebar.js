// The slider and the time field. The field has the exact time of what is drawn, and takes whatever `--until` takes.

import { change, view } from "./address.js";
import { byId, day } from "./dom.js";
import { parseTime, SECOND, stamp } from "./times.js";

const STEPS = 1000;
const TIME_OF_DAY = /^\d\d:\d\d/;

export class TimeBar {
  #frame = null;
  #isSliding = false;
  #isEdited = false;

  // `onLeave` is called when the field loses the focus.
  constructor(onLeave) {
    const on = (id, type, handler) => byId(id).addEventListener(type, handler);
    on("slider", "input", ({ target }) => {
      const { first, last } = this.#frame;
      // A whole drag is one step back.
      this.#travel(first + ((last - first) * target.value) / STEPS, this.#isSliding);
      this.#isSliding = true;
    });
    for (const type of ["change", "pointerup", "pointercancel", "blur"]) on("slider", type, () => (this.#isSliding = false));
    on("earlier", "click", () => this.#step(-SECOND));
    on("later", "click", () => this.#step(SECOND));
    on("latest", "click", () => change({ time: null }));
    on("clock", "focus", ({ target }) => target.select());
    on("clock", "input", () => this.#edit(true));
    on("clock", "keydown", ({ key, target }) => key === "Escape" && target.blur());
    on("clock", "blur", () => {
      this.#edit(false);
      onLeave();
    });
    on("when", "submit", (event) => {
      event.preventDefault();
      this.#goToTyped();
    });
  }

  // The page holds still meanwhile, so that a copied time belongs to the figures beside it.
  get isInUse() {
    return document.activeElement === byId("clock");
  }

  show(frame, isLive) {
    this.#frame = frame;
    const [slider, clock, latest] = ["slider", "clock", "latest"].map(byId);
    const isEmpty = !frame || frame.first === null;
    const text = isEmpty ? "" : stamp(frame.shownTime);
    slider.disabled = byId("earlier").disabled = byId("later").disabled = isEmpty || frame.last === frame.first;
    if (!this.#isSliding) slider.value = slider.disabled ? STEPS : (STEPS * ((view.time ?? frame.last) - frame.first)) / (frame.last - frame.first);
    slider.setAttribute("aria-valuetext", text);
    if (!this.#isEdited && clock.value !== text) clock.value = text;
    latest.textContent = frame?.live === false ? "End" : isLive ? "Live" : view.time === null ? "Not live" : "Go live";
    latest.className = isLive ? "good" : "";
    latest.setAttribute("aria-pressed", isLive || (frame?.live === false && view.time === null));
  }

  #edit(isEdited) {
    this.#isEdited = isEdited;
    byId("clock").setCustomValidity("");
  }

  #goToTyped() {
    const clock = byId("clock");
    // The lists give times of day, which are of the day that is shown.
    const text = clock.value.trim();
    const time = parseTime(TIME_OF_DAY.test(text) && this.#frame ? `${day(this.#frame.shownTime)} ${text}` : text);
    if (time === null && text) {
      clock.setCustomValidity("Give a time such as 2026-01-01T00:00:00Z or 03:15, or an age such as 15m.");
      return void clock.reportValidity();
    }
    this.#edit(false);
    if (time === null) clock.blur();
    change({ time });
  }

  #step(by) {
    const { first, last } = this.#frame;
    this.#travel(Math.max(Math.min(view.time ?? last, last), first) + by, false);
  }

  #travel(time, replace) {
    const { first, last } = this.#frame;
    change({ time: time >= last ? null : Math.max(Math.round(time), first) }, replace);
  }
}
