// Elements and wording. Text only ever becomes text nodes; the Content-Security-Policy refuses anything else.

import { addressOf } from "./address.js";
import { keepingFocus } from "./focus.js";
import { stamp } from "./times.js";

export { stamp };

export const byId = (id) => document.getElementById(id);

export function el(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

// A link that asks why, at the cluster and time that are shown. It follows them when they change.
export function link(subject, text = subject.slice(subject.indexOf("/") + 1)) {
  const anchor = el("a", "", text);
  anchor.href = addressOf({ why: subject });
  anchor.dataset.subject = subject;
  return anchor;
}

const drawn = new WeakMap();

// Redraw only when `data` has changed, and keep the keyboard's place.
export function fill(parent, data, draw) {
  const key = JSON.stringify(data);
  if (drawn.get(parent) === key) return;
  drawn.set(parent, key);
  keepingFocus(parent, () => parent.replaceChildren(...draw(data).filter(Boolean)));
}

export function options(select, values, chosen) {
  fill(select, values, () => values.map((value) => new Option(value, value)));
  if (select.value !== chosen) select.value = chosen;
}

export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const HOURS_A_MONTH = 730;
export const monthly = (perHour) => (perHour * HOURS_A_MONTH).toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
export const clock = (microseconds) => stamp(microseconds).slice(11, 19);
export const day = (microseconds) => stamp(microseconds).slice(0, 10);

// Always in cores and in Gi, so that figures can be compared and added.
export function amount(resource, units) {
  const rounded = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 1 ? 3 : 2 });
  if (resource === "cpu") return rounded(units / 1000);
  return resource === "memory" ? `${rounded(units / 2 ** 30)} Gi` : number(units);
}

export const figure = (name, value, tone, ...notes) => el("div", "", el("dt", "", name), el("dd", tone, value), notes.length > 0 && el("dd", "notes", ...notes));

export function meter(share, text, tone = "") {
  const filled = el("i");
  filled.style.width = `${100 * Math.min(share, 1)}%`;
  return el("span", "meter", el("span", tone, filled), text);
}

// The canvas's context, cleared and in CSS pixels, and the theme's colours.
export function surface(canvas, height) {
  const width = canvas.clientWidth;
  const ratio = window.devicePixelRatio || 1;
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(width * ratio);
  canvas.height = Math.round(height * ratio);
  const context = canvas.getContext("2d");
  context.scale(ratio, ratio);
  const style = getComputedStyle(document.documentElement);
  const names = ["text", "quiet", "line", "empty", "confirmed", "assumed", "reserved", "kept", "closed", "would"];
  return [context, Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]))];
}
