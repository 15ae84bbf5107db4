import { el } from "./dom.js";

const [WIDTH, HEIGHT] = [300, 100];
/** Looks further apart than this are not joined, as the exporter was not watching. */
const LONGEST_GAP = 45;

/** The stretches that have values, each as a list of points. */
function stretches(ages, values, seconds, top) {
  const all = [];
  values.forEach((value, i) => {
    if (value === null) return;
    if (i === 0 || values[i - 1] === null || ages[i - 1] - ages[i] > LONGEST_GAP) all.push([]);
    const point = [WIDTH * (1 - ages[i] / seconds), HEIGHT * (1 - Math.max(value, 0) / top)];
    all.at(-1).push(point.map((place) => place.toFixed(1)));
  });
  return all;
}

/** `values` over the last `seconds`, from 0 up to `top`. */
export function chart({ ages, values, seconds, top, label }) {
  const lines = stretches(ages, values, seconds, top || 1);
  const through = (points) => `M${points.join("L")}h0`;
  return el(
    "svg.chart",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": label },
    el("line", { x1: 0, x2: WIDTH, y1: HEIGHT, y2: HEIGHT }),
    el("path.area", { d: lines.map((points) => `${through(points)}V${HEIGHT}H${points[0][0]}Z`).join("") }),
    el("path.curve", { d: lines.map(through).join("") }),
  );
}
