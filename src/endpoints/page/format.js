export const number = (value, digits = 0) => value.toLocaleString("en", { maximumFractionDigits: digits });
export const amount = (value) => number(value, Math.abs(value) < 10 ? 1 : 0);
export const percent = (share) => `${number(100 * share)}%`;
export const delay = (seconds) =>
  seconds < 0.9995 ? `${amount(1000 * seconds)}\u00a0ms` : `${amount(seconds)}\u00a0s`;
export const counted = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;
export const sum = (values) => values.reduce((a, b) => a + b, 0);
export const hasRanks = ({ ranks }) => ranks.some(({ rank }) => rank !== null);
export const rankName = (rank) => (rank === null ? "Root" : `Rank ${rank}`);
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return `${amount(count / 1024 ** power)}\u00a0${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** Such as "45 s" or "2 min 28 s". */
export function duration(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  const parts = Object.entries({ d: whole / 86400, h: (whole / 3600) % 24, min: (whole / 60) % 60, s: whole % 60 });
  const first = parts.findIndex(([unit, count]) => count >= 1 || unit === "s");
  return parts
    .slice(first, first + 2)
    .filter(([, count], i) => i === 0 || count >= 1)
    .map(([unit, count]) => `${Math.floor(count)}\u00a0${unit}`)
    .join(" ");
}

/** In the reader's time zone, with the date unless it is today's. */
export function clock(unixSeconds) {
  const time = new Date(1000 * unixSeconds);
  const dateStyle = time.toDateString() === new Date().toDateString() ? undefined : "medium";
  return time.toLocaleString("en", { dateStyle, timeStyle: "medium", hourCycle: "h23" });
}

export const shortClock = (unixSeconds) => new Date(1000 * unixSeconds).toTimeString().slice(0, 8);

/** Such as "3 alive, 1 dead". */
export function tally(counts) {
  const present = Object.entries(counts).filter(([, count]) => count > 0);
  return present.map(([state, count]) => `${number(count)}\u00a0${state}`).join(", ") || "none";
}
