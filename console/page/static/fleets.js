// Each fleet: its rooms by version over time, as stacked steps, and what its rooms hold.

import { byId, clock, el, fill, link, meter, number, surface } from "./dom.js";

const PALETTE = ["#3f83e8", "#1fae86", "#e8833a", "#c760c9", "#b9a61c", "#7f8ca3"];
const TONES = { Steady: "good", Stalled: "bad", Refused: "bad", Deleted: "quiet" };
const UNDER_WAY = { RollingOut: "roll out", Scaling: "scale", Deleting: "be deleted" };
const HEIGHT = 84;
const AXIS = 14;

export function showFleets(frame) {
  const { fleets, series, last, isApplied, notActingBecause } = frame;
  byId("fleets-panel").hidden = !fleets.total;
  const charts = fleets.items.map((fleet) => {
    const key = `${fleet.namespace}/${fleet.fleet}`;
    const points = series.map((sample) => [sample.time, new Map(Object.entries(sample.fleets[key] ?? {}))]);
    const living = new Map(Object.entries(fleet.living));
    // The declared version may have no room yet.
    const versions = [...new Set([...points.flatMap(([, rooms]) => [...rooms.keys()]), ...living.keys(), fleet.version])];
    return { key, fleet, points, living, versions };
  });
  const hidden = fleets.total - charts.length;
  const mood = !isApplied ? "would" : notActingBecause ? "waits to" : "";
  fill(byId("fleets"), [hidden, mood, charts.map(({ fleet, versions }) => [fleet, versions])], () => [
    ...charts.map((chart) => card(chart, mood)),
    hidden > 0 && el("p", "quiet", `and ${hidden} more fleets; the search box finds them`),
  ]);
  const moment = frame.askedTime === null ? null : frame.shownTime;
  byId("fleets").querySelectorAll("canvas").forEach((canvas, index) => draw(canvas, charts[index], last, moment));
}

function card(chart, mood) {
  const { key, fleet } = chart;
  const canvas = el("canvas");
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", `Rooms by version over time. ${fleet.updated} of ${fleet.replicas} are current.`);
  const counts = `${number(fleet.ready)} ready, ${number(fleet.occupied)} occupied, ${number(fleet.desired)} desired`;
  const put = mood && UNDER_WAY[fleet.state];
  const state = put ? el("span", `badge ${mood === "would" ? "would" : "warn"}`, `${mood} ${put}`) : el("span", `badge ${TONES[fleet.state] ?? "warn"}`, fleet.state);
  return el(
    "div",
    "",
    el("div", "line", link(`fleet/${key}`), state),
    el("p", "small", counts),
    canvas,
    legend(chart),
    !(mood === "would" && put) && el("p", "quiet small", fleet.message),
    fleet.seats.length > 0 && contents(fleet),
  );
}

// Colours repeat, so only as many versions are named as there are colours: the current one, those with rooms, the latest.
function legend({ fleet, living, versions }) {
  const weight = (version) => 2 * (version === fleet.version) + living.has(version);
  const named = versions.toReversed().sort((a, b) => weight(b) - weight(a)).slice(0, PALETTE.length);
  const items = versions.map((version, index) => {
    const swatch = el("i");
    swatch.style.background = PALETTE[index % PALETTE.length];
    const rooms = weight(version) ? `: ${number(living.get(version) ?? 0)}` : "";
    return named.includes(version) && el("li", "", swatch, `${version}${version === fleet.version ? " (current)" : ""}${rooms}`);
  });
  return el("ul", "legend", ...items);
}

function contents({ seats, seatNames, fullest }) {
  const cell = (held) => el("td", "", held && meter(held.capacity ? held.used / held.capacity : 0, seatsText(held)));
  const row = (head, held) => el("tr", "", el("td", "short", head), ...seats.map(({ kind, name }) => cell(held.find((each) => each.kind === kind && each.name === name))));
  const heads = ["Room", ...seats.map(({ kind, name }) => `${name} (${kind})`)].map((text) => el("th", "", text));
  const body = [row(el("strong", "", "All rooms"), seats), ...fullest.items.map(({ room, seats }) => row(link(`room/${room}`), seats))];
  const more = [
    fullest.total > fullest.items.length && `${number(fullest.total - fullest.items.length)} more rooms in use`,
    seatNames > seats.length && `${number(seatNames - seats.length)} more counters and lists`,
  ].filter(Boolean);
  const table = el("table", "seats", el("thead", "", el("tr", "", ...heads)), el("tbody", "", ...body));
  return el("div", "scroll", table, more.length > 0 && el("p", "quiet small", `and ${more.join(", and ")}`));
}

// A counter without a limit has the largest 64-bit integer as its capacity.
const seatsText = ({ used, capacity }) => (Number.isSafeInteger(capacity) ? `${number(used)} of ${number(capacity)}` : number(used));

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
