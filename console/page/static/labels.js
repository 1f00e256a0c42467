// Short names for nodes that still tell them apart. Clouds' names differ at the start, the middle or the end.

const IS_HASH = /^[0-9a-f]{8,}$/;
const IS_ADDRESS = /^[\d.]+$/;

// By name. `fits` says whether a text is short enough.
export function shortNames(names, fits) {
  const split = new Map(names.map((name) => [name, partsOf(name)]));
  const sharers = new Map();
  for (const parts of split.values()) for (const word of new Set(parts.map(({ word }) => word))) sharers.set(word, (sharers.get(word) ?? 0) + 1);
  return new Map(
    names.map((name) => {
      const others = names.filter((other) => other !== name);
      const text = withoutParts(split.get(name), others.map((other) => split.get(other)), sharers, fits);
      return [name, fits(text) ? text : aroundDifferences(name, others, fits)];
    }),
  );
}

// Its words, each with the separator before it. A domain is one word.
function partsOf(name) {
  const dot = IS_ADDRESS.test(name) ? -1 : name.indexOf(".");
  const words = (dot < 0 ? name : name.slice(0, dot)).match(/[-_./]*[^-_./]+|[-_./]+$/g) ?? [];
  const parts = words.map((text) => ({ text, word: text.replace(/^[-_./]+/, "") }));
  return dot < 0 ? parts : [...parts, { text: name.slice(dot), word: name.slice(dot), isDomain: true }];
}

// Domains and hashes go first, then the words that most names share. What is left must match no other name.
function withoutParts(parts, others, sharers, fits) {
  const dullness = ({ word, isDomain }) => (isDomain ? 2e6 : IS_HASH.test(word) && parts.at(-1).word !== word ? 1e6 : sharers.get(word));
  let kept = parts;
  const text = () => parts.map((part, at) => (!kept.includes(part) ? "…" : !at || kept.includes(parts[at - 1]) ? part.text : part.word)).join("").replace(/…+/g, "…");
  for (const part of parts.toSorted((a, b) => dullness(b) - dullness(a))) {
    if (fits(text())) break;
    const fewer = kept.filter((each) => each !== part);
    if (fewer.length && !others.some((other) => isWithin(fewer, other))) kept = fewer;
  }
  return text();
}

function isWithin(some, all) {
  return all.reduce((found, { word }) => found + (some[found]?.word === word), 0) === some.length;
}

// For names without useful words: the characters at which it first differs from each other name, and their neighbours.
function aroundDifferences(name, others, fits) {
  const letters = [...name];
  const firstDifference = (other) => letters.findIndex((letter, at) => letter !== other[at]);
  const marks = [...new Set([letters.length - 1, ...others.map((other) => firstDifference([...other]))])].filter((at) => at >= 0);
  for (let reach = 12; ; reach--) {
    const text = letters.map((letter, at) => (marks.some((mark) => Math.abs(mark - at) <= reach) ? letter : "…")).join("").replace(/…+/g, "…");
    if (fits(text) || !reach) return text;
  }
}
