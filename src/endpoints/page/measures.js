// The figures of a rank or of the service, as tiles with charts.
import { axis, chart, nearest, pointer } from "./chart.js";
import { el } from "./dom.js";
import { amount, bytes, clock, delay, duration, number, percent } from "./format.js";

const OF_AN_ENGINE = [
  { key: "running", title: "Running", show: amount },
  { key: "queued", title: "Queued", show: amount },
  { key: "cache_usage", title: "Cache", show: percent, least: 1 },
  { key: "tokens_per_second", title: "Tokens/s", show: amount },
];
const OF_LATENCY = [
  { key: "first_token_p50_seconds", title: "TTFT p50", show: delay, over: "first_token_p50_is_over" },
  { key: "first_token_p95_seconds", title: "TTFT p95", show: delay, over: "first_token_p95_is_over" },
  { key: "token_seconds", title: "Per token", show: delay },
  { key: "requests_per_second", title: "Requests/s", show: amount },
  { key: "acceptance", title: "Accepted", show: percent, least: 1 },
  { key: "prefix_hit_rate", title: "Prefix hits", show: percent, least: 1 },
];
const OF_AN_APPLICATION = [
  { key: "workers", title: "Workers", show: amount },
  { key: "cpu_cores", title: "CPU", show: percent, least: 1 },
  { key: "memory_bytes", title: "Memory", show: bytes },
];

const highest = (values) => values.reduce((a, b) => Math.max(a, b ?? 0), 0);
const hasValues = (values) => values.some((value) => value !== null);

/** The times that a history's charts cover. A daemon that has only just started has less to show. */
export function spanOf({ time, seconds, service }) {
  return { from: time - Math.min(seconds, 60 * Math.ceil(Math.max(1, service.age[0] ?? 0) / 60)), to: time };
}

/** What some of a history's `tracks` have to show. They share each chart's scale, so that they can be compared. */
export function measuresOf(tracks, { service }, hasSignals) {
  const isKnown = ({ key }) => tracks.some((track) => hasValues(track[key]));
  const isEngine = hasSignals || OF_AN_ENGINE.some(({ key }) => hasValues(service[key]));
  return [...(isEngine ? OF_AN_ENGINE : OF_AN_APPLICATION), ...OF_LATENCY.filter(isKnown)].map((measure) => ({
    ...measure,
    top: highest([measure.least, ...tracks.map((track) => highest(track[measure.key]))]),
  }));
}

/** `figure` gives a figure of one moment by its key. */
function shown({ key, show, over }, figure) {
  const value = figure(key) ?? null;
  if (value === null) return "–";
  return over && figure(over) ? `over ${number(value, 3)}\u00a0s` : show(value);
}

/** The numbers are those of `now`, which are of the same moment as the words beside them. The charts are of `track`. */
export function tiles({ key, measures, now, track, span, incidents }) {
  const times = track.age.map((age) => span.to - age);
  const isPointedTo = pointer.key === String(key);
  const place = isPointedTo ? nearest(times, pointer.time) : -1;
  const pointed = isPointedTo ? (times[place] ?? pointer.time) : null;
  const then = (measure) => shown(measure, (name) => track[name][place]);
  const during = incidents.filter(({ began, ended }) => began <= span.to && (ended ?? span.to) >= span.from);
  const tile = (measure) => {
    const values = track[measure.key];
    const top = values.indexOf(highest(values));
    const isOver = measure.over && track[measure.over].includes(true);
    const peak =
      top < 0 ? "no values" : `highest: ${shown(measure, (name) => (name === measure.over ? isOver : values[top]))}`;
    const label = `${measure.title} over ${duration(span.to - span.from)}, ${peak}`;
    return el(
      "div.measure",
      { "data-key": measure.key },
      el("span.dim", measure.title),
      el(
        "strong",
        shown(measure, (name) => now[name]),
      ),
      chart({ times, values, span, top: measure.top, incidents: during, pointed, label }),
      axis(span, pointed),
      el("span.dim.peak", peak),
      isPointedTo && el("span.then", then(measure)),
    );
  };
  const told = isPointedTo && measures.map((measure) => `${measure.title} ${then(measure)}`).join(", ");
  return el(
    "div.measures",
    {
      "data-key": key,
      tabindex: 0,
      role: "slider",
      "aria-label": "The time in these charts",
      "aria-valuemin": span.from,
      "aria-valuemax": span.to,
      "aria-valuenow": pointed ?? span.to,
      "aria-valuetext": told ? `At ${clock(pointed)}: ${told}` : "Now",
    },
    measures.map(tile),
  );
}
