// The nodes on one canvas: named cards while there are few, and plain cells, filled from below, when there are many.

import { amount, number, surface } from "./dom.js";

const MOST_CARDS = 96;
const CARD = { width: 132, height: 44, gap: 8, line: 15 };
const CELLS_HEIGHT = 380;
const STANDINGS = ["confirmed", "assumed", "reserved"];

const share = (node) => (node.total ? node.used / node.total : 0);
const subjectOf = (node) => (node.isComing ? node.name : `node/${node.name}`);
const devicesOf = ({ devices: [used, total] }) => `${number(used)} of ${number(total)} device${total === 1 ? "" : "s"}`;
const markColour = (colours, node) => (node.isComing ? colours.reserved : colours.closed);

export class NodeMap {
  constructor(canvas, caption, onChoose) {
    Object.assign(this, { canvas, caption, nodes: [], resource: "cpu", pointed: null, chosen: null, cardHeight: CARD.height });
    canvas.addEventListener("pointermove", (event) => this.point(this.nodeAt(event)));
    canvas.addEventListener("pointerleave", () => this.point(null));
    canvas.addEventListener("click", (event) => {
      const node = this.nodeAt(event);
      if (node) onChoose(subjectOf(node));
    });
    canvas.addEventListener("focus", () => {
      caption.setAttribute("aria-live", "polite");
      if (this.pointed === null) this.point(this.nodes[0]);
    });
    canvas.addEventListener("blur", () => caption.removeAttribute("aria-live"));
    canvas.addEventListener("keydown", (event) => {
      const at = Math.max(this.nodes.findIndex((node) => node.name === this.pointed), 0);
      const { columns } = this.layout;
      const last = this.nodes.length - 1;
      const to = { ArrowLeft: at - 1, ArrowRight: at + 1, ArrowUp: at - columns, ArrowDown: at + columns, Home: 0, End: last };
      if (event.key in to) this.point(this.nodes[to[event.key]] ?? this.nodes[at]);
      else if ((event.key === "Enter" || event.key === " ") && this.nodes[at]) onChoose(subjectOf(this.nodes[at]));
      else return;
      event.preventDefault();
    });
    new ResizeObserver(() => requestAnimationFrame(() => this.draw())).observe(canvas.parentElement);
    this.draw();
  }

  show(rows, notes, resource, filter, order) {
    this.resource = resource;
    const noteOf = new Map(Object.entries(notes));
    const lines = ([name, , , , , , type]) => [type, noteOf.get(name)?.devices, noteOf.get(name)?.keptFor].filter(Boolean).length;
    this.cardHeight = CARD.height + CARD.line * rows.reduce((most, row) => Math.max(most, lines(row)), 0);
    this.nodes = rows
      .filter(([name]) => name.toLowerCase().includes(filter.toLowerCase()))
      .map(([name, total, confirmed, assumed, reserved, mark, type, price]) => {
        const isComing = Boolean(type) && name.startsWith("launch/");
        const [{ devices, keptFor, kept = 0 }, used] = [noteOf.get(name) ?? {}, confirmed + assumed + reserved];
        // A gang keeps only what is free.
        const gang = { keptFor, kept: Math.min(kept, Math.max(total - used, 0)) };
        return { name, total, confirmed, assumed, reserved, mark, type, price, isComing, used, devices, ...gang };
      });
    if (order === "load") this.nodes.sort((a, b) => share(b) - share(a));
    this.draw();
  }

  point(node) {
    const name = node?.name ?? null;
    if (name === this.pointed) return;
    this.pointed = name;
    this.draw();
  }

  nodeAt({ offsetX, offsetY }) {
    const { columns, stepX, stepY } = this.layout;
    const column = Math.floor(offsetX / stepX);
    return column >= 0 && column < columns ? this.nodes[Math.floor(offsetY / stepY) * columns + column] : undefined;
  }

  lay() {
    const count = this.nodes.length;
    const width = Math.max(this.canvas.clientWidth, CARD.width);
    if (count <= MOST_CARDS) {
      const columns = Math.floor((width + CARD.gap) / (CARD.width + CARD.gap));
      return { cards: true, columns, gap: CARD.gap, stepX: (width + CARD.gap) / columns, stepY: this.cardHeight + CARD.gap };
    }
    const step = Math.max(5, Math.min(36, Math.floor(Math.sqrt((width * CELLS_HEIGHT) / count))));
    return { cards: false, columns: Math.floor(width / step), gap: step > 14 ? 3 : 1, stepX: step, stepY: step };
  }

  draw() {
    const { cards, columns, gap, stepX, stepY } = (this.layout = this.lay());
    const [context, colours] = surface(this.canvas, Math.max(Math.ceil(this.nodes.length / columns) * stepY - gap, 1));
    this.nodes.forEach((node, index) => {
      const box = [Math.round((index % columns) * stepX), Math.floor(index / columns) * stepY, Math.floor(stepX - gap), stepY - gap];
      (cards ? drawCard : drawCell)(context, colours, node, ...box);
      const isMarked = node.name === this.pointed || node.name === this.chosen;
      if (cards || isMarked || node.mark) {
        context.strokeStyle = isMarked ? colours.text : node.mark ? markColour(colours, node) : colours.line;
        context.setLineDash(node.isComing ? [4, 3] : []);
        const inset = (context.lineWidth = isMarked || node.mark ? 2 : 1) / 2;
        context.beginPath();
        context.roundRect(box[0] + inset, box[1] + inset, box[2] - 2 * inset, box[3] - 2 * inset, cards ? 7 : 0);
        context.stroke();
      }
    });
    const text = this.describe();
    if (this.caption.textContent !== text) this.caption.textContent = text;
  }

  describe() {
    const pointed = this.nodes.find((node) => node.name === this.pointed);
    const among = pointed ? [pointed] : this.nodes.filter((node) => !node.isComing);
    const launches = pointed ? 0 : this.nodes.length - among.length;
    const more = launches ? ` ${number(launches)} more ${launches === 1 ? "has" : "have"} not joined.` : "";
    if (!among.length) return `No nodes.${more}`;
    const sum = (field) => amount(this.resource, among.reduce((total, node) => total + node[field], 0));
    const all = `${number(among.length)} node${among.length === 1 ? "" : "s"}`;
    const who = pointed ? pointed.name + (pointed.mark && ` (${pointed.mark})`) : all;
    const price = pointed?.type ? ` ${pointed.type}, at ${pointed.price} an hour.` : "";
    const devices = pointed?.devices ? ` ${devicesOf(pointed)} in use.` : "";
    const kept = pointed?.keptFor ? ` Space is kept for ${pointed.keptFor.join(", ")}: ${sum("kept")} ${this.resource} so far.` : "";
    return `${who}: of ${sum("total")} ${this.resource}, ${STANDINGS.map((each) => `${sum(each)} ${each}`).join(", ")}.${price}${devices}${kept}${more}`;
  }
}

// Each standing's start and length along `size` pixels. A load that exists gets at least one.
function* segments(node, size) {
  const scale = size / Math.max(node.total, node.used, 1);
  let at = 0;
  for (const standing of [...STANDINGS, "kept"].filter((each) => node[each] > 0)) {
    const length = Math.max(node[standing] * scale, 1);
    yield [standing, Math.min(at, size - length), length];
    at += length;
  }
}

function drawCell(context, colours, node, x, y, width, height) {
  context.fillStyle = colours.empty;
  context.fillRect(x, y, width, height);
  for (const [standing, at, length] of segments(node, height)) {
    context.fillStyle = colours[standing];
    context.fillRect(x, y + height - at - length, width, length);
  }
}

function drawCard(context, colours, node, x, y, width) {
  const [left, inner] = [x + 9, width - 18];
  const note = node.mark || (node.total ? `${Math.round(100 * share(node))}%` : "none");
  context.font = "11px system-ui, sans-serif";
  context.fillStyle = node.mark || node.used > node.total ? markColour(colours, node) : colours.quiet;
  const noteWidth = context.measureText(note).width;
  context.fillText(note, left + inner - noteWidth, y + 18);
  if (node.type) {
    const price = `${node.price}/h`;
    const priceWidth = context.measureText(price).width;
    context.fillStyle = colours.quiet;
    context.fillText(price, left + inner - priceWidth, y + 50);
    context.fillText(shortened(context, node.type, inner - priceWidth - 6), left, y + 50);
  }
  const notes = [node.devices && devicesOf(node), node.keptFor && `kept for ${node.keptFor[0].split("/").pop()}`];
  context.fillStyle = colours.quiet;
  notes.filter(Boolean).forEach((text, line) => {
    context.fillText(shortened(context, text, inner), left, y + 50 + CARD.line * (line + Boolean(node.type)));
  });
  context.font = "600 12px system-ui, sans-serif";
  context.fillStyle = colours.text;
  context.fillText(shortened(context, node.isComing ? node.name.slice("launch/".length) : node.name, inner - noteWidth - 6), left, y + 18);
  context.save();
  context.beginPath();
  context.roundRect(left, y + 25, inner, 10, 3);
  context.clip();
  context.fillStyle = colours.empty;
  context.fillRect(left, y + 25, inner, 10);
  for (const [standing, at, length] of segments(node, inner)) {
    context.fillStyle = colours[standing];
    context.fillRect(left + at, y + 25, length, 10);
  }
  context.restore();
}

// Names of nodes differ at either end, so the middle goes.
function shortened(context, name, width) {
  let text = name;
  for (let kept = Math.min(name.length >> 1, 20); kept > 0 && context.measureText(text).width > width; kept--) {
    text = `${name.slice(0, kept)}…${name.slice(-kept)}`;
  }
  return text;
}
