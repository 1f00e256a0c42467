// Elements and wording. Text only ever becomes text nodes; the Content-Security-Policy refuses anything else.

export const byId = (id) => document.getElementById(id);

export function el(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

// A link that asks why.
export function link(subject, text = subject.slice(subject.indexOf("/") + 1)) {
  const anchor = el("a", "", text);
  anchor.href = `#${new URLSearchParams({ why: subject })}`;
  anchor.dataset.subject = subject;
  return anchor;
}

const drawn = new WeakMap();

// Redraw only when `data` has changed, and keep the keyboard's place.
export function fill(parent, data, draw) {
  const key = JSON.stringify(data);
  if (drawn.get(parent) === key) return;
  drawn.set(parent, key);
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.subject;
  parent.replaceChildren(...draw(data).filter(Boolean));
  if (focused) [...parent.querySelectorAll("a")].find((a) => a.dataset.subject === focused)?.focus({ preventScroll: true });
}

export function options(select, values, chosen) {
  fill(select, values, () => values.map((value) => new Option(value, value)));
  if (select.value !== chosen) select.value = chosen;
}

export const number = (value) => value.toLocaleString("en");
export const stamp = (microseconds) => new Date(microseconds / 1000).toISOString();
export const clock = (microseconds) => stamp(microseconds).slice(11, 19);

export function amount(resource, units) {
  const rounded = (value) => number(Math.round(value * 100) / 100);
  if (resource === "cpu") return rounded(units / 1000);
  if (resource !== "memory") return number(units);
  const [suffix, size] = [["Ti", 2 ** 40], ["Gi", 2 ** 30]].find(([, size]) => units >= size) ?? ["Mi", 2 ** 20];
  return units ? rounded(units / size) + suffix : "0";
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
  const names = ["text", "quiet", "line", "empty", "confirmed", "assumed", "reserved", "kept", "closed"];
  return [context, Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]))];
}
