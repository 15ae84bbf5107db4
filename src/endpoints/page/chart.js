import { el } from "./dom.js";
import { clock, shortClock } from "./format.js";
import { toneOf } from "./parts.js";

const [WIDTH, HEIGHT] = [300, 100];
/** Looks further apart than this are not joined, as the exporter was not watching. */
const LONGEST_GAP = 45;

/** The stretches that have values, each as a list of points. */
function stretches(times, values, place) {
  const all = [];
  values.forEach((value, i) => {
    if (value === null) return;
    if (i === 0 || values[i - 1] === null || times[i] - times[i - 1] > LONGEST_GAP) all.push([]);
    all.at(-1).push(place(times[i], value));
  });
  return all;
}

/** `values` at `times`, from 0 up to `top`, with a band for each incident and a line at the time `pointed` to. */
export function chart({ times, values, span: { from, to }, top, incidents, pointed, label }) {
  const x = (time) => Number((WIDTH * Math.min(1, Math.max(0, (time - from) / (to - from)))).toFixed(1));
  const lines = stretches(times, values, (time, value) => [
    x(time),
    (HEIGHT * (1 - Math.max(value, 0) / (top || 1))).toFixed(1),
  ]);
  const through = (points) => `M${points.join("L")}h0`;
  const band = ({ id, kind, began, ended }) =>
    el(`path.band.${toneOf(kind)}`, { "data-key": id, d: `M${x(began)},0H${x(ended ?? to)}V${HEIGHT}H${x(began)}Z` });
  return el(
    "svg.chart",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": label },
    incidents.map(band),
    el("line", { x1: 0, x2: WIDTH, y1: HEIGHT, y2: HEIGHT }),
    el("path.area", { d: lines.map((points) => `${through(points)}V${HEIGHT}H${points[0][0]}Z`).join("") }),
    el("path.curve", { d: lines.map(through).join("") }),
    pointed !== null && el("line.pointer", { x1: x(pointed), x2: x(pointed), y1: 0, y2: HEIGHT }),
  );
}

export const axis = ({ from, to }, pointed) =>
  el(
    "span.axis.dim",
    pointed === null
      ? [el("span", shortClock(from)), el("span", shortClock(to))]
      : el("strong", `at ${clock(pointed)}`),
  );

/** The place of the look that is nearest to a time, or -1 if none is near. */
export function nearest(times, time) {
  const distances = times.map((one) => Math.abs(one - time));
  const least = Math.min(...distances);
  return least <= LONGEST_GAP / 2 ? distances.indexOf(least) : -1;
}

/** The group of charts that the reader points into, by its `data-key`, and the time. */
export const pointer = { key: null, time: null };

/** Has the mouse, a finger and the arrow keys move `pointer`. */
export function followPointer(redraw) {
  let isDue = false;
  const point = (group, timeIn) => {
    if (!group && pointer.key === null) return;
    const [from, to] = [Number(group?.ariaValueMin), Number(group?.ariaValueMax)];
    pointer.key = group?.dataset.key ?? null;
    pointer.time = group ? Math.min(to, Math.max(from, timeIn(from, to))) : null;
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      redraw();
    });
  };
  const groupOf = ({ target }) => target.closest?.(".measures");
  const byPlace = (event) => {
    const box = event.target.closest?.(".measure")?.getBoundingClientRect();
    point(box && groupOf(event), (from, to) => from + ((to - from) * (event.clientX - box.left)) / box.width);
  };
  addEventListener("pointermove", byPlace);
  addEventListener("pointerdown", byPlace);
  addEventListener("focusin", (event) => {
    if (event.target.matches?.(":focus-visible")) point(groupOf(event), (_, to) => to);
  });
  addEventListener("keydown", (event) => {
    const steps = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!steps || !groupOf(event) || event.altKey) return;
    event.preventDefault();
    point(groupOf(event), (from, to) => (pointer.time ?? to) + steps * Math.max(4, (to - from) / 60));
  });
}
