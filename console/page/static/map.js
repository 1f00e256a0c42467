// The nodes on one canvas: named cards while there are few, and plain cells, filled from below, when there are many.

import { amount, byId, number, surface } from "./dom.js";
import { shortNames } from "./labels.js";

const MOST_CARDS = 96;
const CARD = { width: 148, height: 46, gap: 8, line: 15, margin: 10 };
const NAME_FONT = "600 12px system-ui, sans-serif";
const SHARE_WIDTH = 36;
const CELLS_HEIGHT = 380;
const STANDINGS = ["confirmed", "assumed", "reserved"];

const share = (node) => (node.total ? node.used / node.total : 0);
const subjectOf = (node) => (node.isComing ? node.name : `node/${node.name}`);
const devicesOf = ({ devices: [used, total] }) => `${number(used)} of ${number(total)} device${total === 1 ? "" : "s"}`;
const isImagined = (node) => node.mark.startsWith("would ");
const markColour = (colours, node) => (isImagined(node) ? colours.would : node.isComing ? colours.reserved : colours.closed);
const titleOf = (node) => (node.isComing ? node.name.slice("launch/".length) : node.name);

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

  // Unless commands are applied, only confirmed load is load. The rest is what we would add, and is hatched.
  show({ nodes: rows, nodeNotes: notes, resource, isApplied }, filter, order) {
    Object.assign(this, { resource, isApplied });
    for (const each of byId("map-legend").querySelectorAll("[data-applied]")) each.hidden = each.dataset.applied !== String(isApplied);
    byId("kept-legend").hidden = !(isApplied && Object.values(notes).some((note) => note.keptFor));
    const noteOf = new Map(Object.entries(notes));
    const lines = ([name, , , , , mark, type]) => [mark || type, noteOf.get(name)?.devices, isApplied && noteOf.get(name)?.keptFor].filter(Boolean).length;
    this.cardHeight = CARD.height + CARD.line * rows.reduce((most, row) => Math.max(most, lines(row)), 0);
    this.nodes = rows
      .filter(([name]) => name.toLowerCase().includes(filter.toLowerCase()))
      .map(([name, total, confirmed, assumed, reserved, mark, type, price]) => {
        const isComing = Boolean(type) && name.startsWith("launch/");
        const [{ devices, keptFor, kept = 0 }, used] = [noteOf.get(name) ?? {}, confirmed + assumed + reserved];
        // A gang keeps only what is free.
        const free = Math.min(kept, Math.max(total - used, 0));
        const load = isApplied ? { assumed, reserved, kept: free, used, would: 0 } : { used: confirmed, would: assumed + reserved };
        const standing = mark === "proposed" ? "would buy" : mark;
        return { name, total, confirmed, mark: standing, type, price, isComing, devices, keptFor: isApplied && keptFor, ...load };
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
    if (!this.canvas.clientWidth) return;
    const [context, colours] = surface(this.canvas, Math.max(Math.ceil(this.nodes.length / columns) * stepY - gap, 1));
    colours.hatching = hatching(context, colours.would);
    if (cards) this.label(context, Math.floor(stepX - gap) - 2 * CARD.margin);
    this.nodes.forEach((node, index) => {
      const box = [Math.round((index % columns) * stepX), Math.floor(index / columns) * stepY, Math.floor(stepX - gap), stepY - gap];
      (cards ? drawCard : drawCell)(context, colours, node, ...box);
      const isMarked = node.name === this.pointed || node.name === this.chosen;
      if (cards || isMarked || node.mark) {
        context.strokeStyle = isMarked ? colours.text : node.mark ? markColour(colours, node) : colours.line;
        context.setLineDash(node.isComing || isImagined(node) ? [4, 3] : []);
        const inset = (context.lineWidth = isMarked || node.mark ? 2 : 1) / 2;
        context.beginPath();
        context.roundRect(box[0] + inset, box[1] + inset, box[2] - 2 * inset, box[3] - 2 * inset, cards ? 7 : 0);
        context.stroke();
      }
    });
    const text = this.describe();
    if (this.caption.textContent !== text) this.caption.textContent = text;
  }

  label(context, width) {
    const titles = this.nodes.map(titleOf);
    const key = JSON.stringify([titles, width]);
    context.font = NAME_FONT;
    if (key !== this.labelled) this.labels = shortNames(titles, (text) => context.measureText(text).width <= width);
    this.labelled = key;
    for (const node of this.nodes) node.label = this.labels.get(titleOf(node));
  }

  describe() {
    const pointed = this.nodes.find((node) => node.name === this.pointed);
    const among = pointed ? [pointed] : this.nodes.filter((node) => !node.isComing);
    const launches = pointed ? 0 : this.nodes.length - among.length;
    const imagined = pointed ? 0 : this.nodes.filter((node) => node.isComing && isImagined(node)).length;
    const coming = launches - imagined;
    const more = (coming ? ` ${number(coming)} more ${coming === 1 ? "has" : "have"} not joined.` : "") + (imagined ? ` We would buy ${number(imagined)} more.` : "");
    if (!among.length) return `No nodes.${more}`;
    const sum = (field) => amount(this.resource, among.reduce((total, node) => total + node[field], 0));
    const all = `${number(among.length)} node${among.length === 1 ? "" : "s"}`;
    const who = pointed ? pointed.name + (pointed.mark && ` (${pointed.mark})`) : all;
    const price = pointed?.type ? ` ${pointed.type}, at ${pointed.price} an hour.` : "";
    const devices = pointed?.devices ? ` ${devicesOf(pointed)} in use.` : "";
    const kept = pointed?.keptFor ? ` Space is kept for ${pointed.keptFor.join(", ")}: ${sum("kept")} ${this.resource} so far.` : "";
    const load = this.isApplied ? STANDINGS.map((each) => `${sum(each)} ${each}`).join(", ") : `${sum("confirmed")} confirmed; we would add ${sum("would")}`;
    return `${who}: of ${sum("total")} ${this.resource}, ${load}.${price}${devices}${kept}${more}`;
  }
}

// Each standing's start and length along `size` pixels. A load that exists gets at least one.
function* segments(node, size) {
  const scale = size / Math.max(node.total, node.used + node.would, 1);
  let at = 0;
  for (const standing of [...STANDINGS, "kept", "would"].filter((each) => node[each] > 0)) {
    const length = Math.max(node[standing] * scale, 1);
    yield [standing, Math.min(at, size - length), length];
    at += length;
  }
}

const paint = (colours, standing) => (standing === "would" ? colours.hatching : colours[standing]);

function hatching(context, colour) {
  const tile = new OffscreenCanvas(4, 4).getContext("2d");
  tile.fillStyle = colour;
  for (let row = 0; row < 4; row++) for (const column of [3 - row, (4 - row) % 4]) tile.fillRect(column, row, 1, 1);
  return context.createPattern(tile.canvas, "repeat");
}

function drawCell(context, colours, node, x, y, width, height) {
  context.fillStyle = colours.empty;
  context.fillRect(x, y, width, height);
  for (const [standing, at, length] of segments(node, height)) {
    context.fillStyle = paint(colours, standing);
    context.fillRect(x, y + height - at - length, width, length);
  }
}

function drawCard(context, colours, node, x, y, width) {
  const [left, inner] = [x + CARD.margin, width - 2 * CARD.margin];
  const write = (text, baseline, colour, align = "left", space = inner) => {
    Object.assign(context, { fillStyle: colour, textAlign: align });
    context.fillText(text, align === "left" ? left : left + inner, y + baseline, space);
  };
  context.font = NAME_FONT;
  write(node.label, 19, colours.text);
  context.font = "11px system-ui, sans-serif";
  write(node.total ? `${Math.round(100 * share(node))}%` : "none", 35, node.used > node.total ? colours.closed : colours.quiet, "right");
  let baseline = 37;
  if (node.mark || node.type) {
    const price = node.type ? `${node.price}/h` : "";
    write(price, (baseline += CARD.line), colours.quiet, "right");
    // The caption has the type of one that is marked.
    const text = cut(context, node.mark || node.type, inner - context.measureText(price).width - 6);
    write(text, baseline, node.mark ? markColour(colours, node) : colours.quiet);
  }
  for (const text of [node.devices && devicesOf(node), node.keptFor && `kept for ${node.keptFor[0].split("/").pop()}`].filter(Boolean)) {
    write(cut(context, text, inner), (baseline += CARD.line), colours.quiet);
  }
  const bar = inner - SHARE_WIDTH;
  context.save();
  context.beginPath();
  context.roundRect(left, y + 26, bar, 10, 3);
  context.clip();
  context.fillStyle = colours.empty;
  context.fillRect(left, y + 26, bar, 10);
  for (const [standing, at, length] of segments(node, bar)) {
    context.fillStyle = paint(colours, standing);
    context.fillRect(left + at, y + 26, length, 10);
  }
  context.restore();
}

function cut(context, text, width) {
  let shown = text;
  for (let kept = Math.min(text.length >> 1, 20); kept > 0 && context.measureText(shown).width > width; kept--) {
    shown = `${text.slice(0, kept)}…${text.slice(-kept)}`;
  }
  return shown;
}
