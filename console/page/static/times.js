// Times are microseconds since the epoch. Their text is exact, and reads the same here as after `--until`.

export const SECOND = 1e6;
const UNITS = { s: 1, m: 60, h: 3600, d: 86400 };
const WRITTEN = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:Z|UTC|([+-])([01]\d|2[0-3])(?::?([0-5]\d))?)?)?$/;
// The server takes no later one, and a Number holds no later one exactly.
const isInRange = (time) => time >= 0 && Number.isSafeInteger(time);

export function stamp(time) {
  const fraction = time % SECOND;
  const whole = new Date((time - fraction) / 1000).toISOString().slice(0, 19);
  return `${whole}${fraction ? `.${String(fraction).padStart(6, "0")}` : ""}Z`;
}

// RFC 3339, by default in UTC; an age such as 15m; or the number in a link. Null if it is none of these.
export function parseTime(given) {
  const text = given.trim();
  const time = /^\d{1,16}$/.test(text) ? Number(text) : /^(\d{1,9}[smhd])+$/.test(text) ? ago(text) : written(text.toUpperCase());
  return isInRange(time) ? time : null;
}

function ago(text) {
  const seconds = [...text.matchAll(/(\d+)(\D)/g)].reduce((sum, [, amount, unit]) => sum + amount * UNITS[unit], 0);
  return Math.max(Date.now() * 1000 - seconds * SECOND, 0);
}

function written(text) {
  const [, day, minute = "00:00", second = "00", fraction = "", sign, hours = 0, minutes = 0] = WRITTEN.exec(text) ?? [];
  const whole = `${day}T${minute}:${second}Z`;
  const time = Date.parse(whole) * 1000;
  // `Date` takes 30 February for a day in March.
  if (!isInRange(time) || stamp(time) !== whole) return NaN;
  const zone = (sign === "-" ? -1 : 1) * (hours * 3600 + minutes * 60) * SECOND;
  return time + Number(fraction.padEnd(6, "0").slice(0, 6)) - zone;
}

// What is worked out apart from the map is outdated once it is this far from it.
export const OUTDATED = 3 * SECOND;

// By how much an answer is older than the frame.
export const ageOf = (answer, frame) => (answer && frame && answer.offset !== frame.offset ? frame.time - parseTime(answer.time) : 0);

export function duration(microseconds) {
  const seconds = Math.max(Math.floor(microseconds / SECOND), 0);
  if (seconds < 600) return `${seconds} s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600).toLocaleString("en")} h`;
}
