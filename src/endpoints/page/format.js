export const number = (value, digits = 0) => value.toLocaleString("en", { maximumFractionDigits: digits });
export const amount = (value) => number(value, Math.abs(value) < 10 ? 1 : 0);
export const percent = (share) => `${number(100 * share)}%`;
export const counted = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;
export const sum = (values) => values.reduce((a, b) => a + b, 0);
export const rankName = (rank) => (rank === null ? "Root" : `Rank ${rank}`);
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return `${amount(count / 1024 ** power)}\u00a0${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(seconds) {
  const [unit, size] = [
    ["d", 86400],
    ["h", 3600],
    ["min", 60],
  ].find(([, one]) => seconds >= 2 * one) ?? ["s", 1];
  return `${Math.max(0, Math.floor(seconds / size))}\u00a0${unit}`;
}

/** In the reader's time zone, with the date unless it is today's. */
export function clock(unixSeconds) {
  const time = new Date(1000 * unixSeconds);
  const dateStyle = time.toDateString() === new Date().toDateString() ? undefined : "medium";
  return time.toLocaleString("en", { dateStyle, timeStyle: "medium", hourCycle: "h23" });
}

/** Such as "3 alive, 1 dead". */
export function tally(counts) {
  const present = Object.entries(counts).filter(([, count]) => count > 0);
  return present.map(([state, count]) => `${number(count)}\u00a0${state}`).join(", ") || "none";
}
