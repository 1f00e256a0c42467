// Each fleet's rooms by version over time, as stacked steps.

import { clock, el, fill, link, surface } from "./dom.js";

const PALETTE = ["#3f83e8", "#1fae86", "#e8833a", "#c760c9", "#b9a61c", "#7f8ca3"];
const TONES = { Steady: "good", Stalled: "bad", Refused: "bad", Deleted: "quiet" };
const HEIGHT = 84;
const AXIS = 14;

export function showFleets(parent, { fleets, series, last }, moment) {
  const charts = fleets.items.map((fleet) => {
    const key = `${fleet.namespace}/${fleet.fleet}`;
    const points = series.map((sample) => [sample.time, new Map(Object.entries(sample.fleets[key] ?? {}))]);
    return { key, fleet, points, versions: [...new Set(points.flatMap(([, rooms]) => [...rooms.keys()]))] };
  });
  const hidden = fleets.total - charts.length;
  fill(parent, [hidden, charts.map(({ fleet, versions }) => [fleet, versions])], () => [
    ...charts.map(card),
    hidden > 0 && el("p", "quiet", `and ${hidden} more fleets; the search box finds them`),
  ]);
  parent.querySelectorAll("canvas").forEach((canvas, index) => draw(canvas, charts[index], last, moment));
}

function card({ key, fleet, versions }) {
  const legend = versions.map((version, index) => {
    const swatch = el("i");
    swatch.style.background = PALETTE[index % PALETTE.length];
    return el("li", "", swatch, version === fleet.version ? `${version} (current)` : version);
  });
  // Colours repeat, so only as many versions are named as there are colours, the current one among them.
  const first = Math.max(Math.min(versions.length - PALETTE.length, versions.indexOf(fleet.version) - 1), 0);
  const named = legend.slice(first, first + PALETTE.length);
  const canvas = el("canvas");
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", `Rooms by version over time. ${fleet.updated} of ${fleet.replicas} are current.`);
  const counts = `${fleet.ready} ready, ${fleet.occupied} occupied, ${fleet.desired} desired`;
  const state = el("span", `badge ${TONES[fleet.state] ?? "warn"}`, fleet.state);
  return el(
    "div",
    "",
    el("div", "line", link(`fleet/${key}`), el("span", "quiet", counts), state),
    canvas,
    el("div", "line", el("ul", "legend", ...named), el("span", "quiet", fleet.message)),
  );
}

function draw(canvas, { points, versions }, last, moment) {
  const [context, colours] = surface(canvas, HEIGHT);
  if (!points.length) return;
  const [start, left, bottom] = [points[0][0], 26, HEIGHT - AXIS];
  const most = Math.max(1, ...points.map(([, rooms]) => [...rooms.values()].reduce((a, b) => a + b, 0)));
  const x = (time) => left + Math.round(((time - start) / (last - start || 1)) * (canvas.clientWidth - left));
  points.forEach(([time, rooms], index) => {
    const end = index + 1 < points.length ? x(points[index + 1][0]) : canvas.clientWidth;
    const from = Math.min(x(time), canvas.clientWidth - 3);
    let top = bottom;
    versions.forEach((version, number) => {
      const below = Math.round(top);
      top -= ((rooms.get(version) ?? 0) / most) * (bottom - 2);
      context.fillStyle = PALETTE[number % PALETTE.length];
      context.fillRect(from, Math.round(top), end - from, below - Math.round(top));
    });
  });
  context.fillStyle = colours.line;
  context.fillRect(left, bottom, canvas.clientWidth, 1);
  if (moment !== null && moment >= start) {
    context.fillStyle = colours.text;
    context.fillRect(x(moment) - 1, 0, 2, bottom);
  }
  context.fillStyle = colours.quiet;
  context.font = "10px system-ui, sans-serif";
  context.fillText(clock(start), left, HEIGHT - 2);
  context.textAlign = "right";
  context.fillText(clock(last), canvas.clientWidth, HEIGHT - 2);
  context.fillText(most, left - 4, 10, left - 4);
  context.fillText(0, left - 4, bottom);
}
