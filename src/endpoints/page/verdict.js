// What the page concludes from the status and the history. It touches no element.
import { capitalised, counted, sum } from "./format.js";
import { toneOf } from "./parts.js";

const TROUBLES = {
  stalled: "stalled",
  down: "down",
  starting: "starting",
  paused: "paused",
  unknown: "of unknown health",
};
/** These findings say what the ranks' health already does. */
const OF_HEALTH = ["rank_stalled", "rank_down", "rank_missing"];
const MOST_NAMED = 4;

function named(items) {
  const rest = items.length - MOST_NAMED;
  return items.slice(0, MOST_NAMED).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

function subjectOf(some, all) {
  if (all.length === 1 && all[0].rank === null) return "the service is";
  if (some.length === 1) return `rank ${some[0].rank} is`;
  return some.length === all.length
    ? `all ${all.length} ranks are`
    : `ranks ${named(some.map(({ rank }) => rank))} are`;
}

/** The headline, which names what is wrong, and its tone. It is good only if every rank is known to be well. */
export function headline({ root, ranks, shards, findings, finding_counts }) {
  if (root.error) return { tone: "error", text: capitalised(root.error) };
  const isEmpty =
    sum(Object.values(shards)) === 0 && ranks.every(({ rank, health }) => rank === null && health !== "starting");
  const troubles = Object.entries(TROUBLES).flatMap(([health, words]) => {
    const some = ranks.filter((rank) => rank.health === health);
    return some.length > 0 ? [`${subjectOf(some, ranks)} ${words}`] : [];
  });
  const healthy = `${subjectOf(ranks, ranks)} healthy`;
  const clauses = isEmpty ? ["there are no shards"] : troubles.length > 0 ? troubles : [healthy];
  const codes = Object.keys(finding_counts).filter((code) => troubles.length === 0 || !OF_HEALTH.includes(code));
  if (codes.length > 0)
    clauses.push(`${counted(sum(codes.map((code) => finding_counts[code])), "finding")}: ${named(codes)}`);
  const tones = [...ranks.map(({ health }) => health), ...findings.map(({ severity }) => severity)].map(toneOf);
  if (isEmpty) tones.push("warning");
  return {
    tone: ["error", "warning"].find((tone) => tones.includes(tone)) ?? "good",
    text: capitalised(clauses.join("; ")),
  };
}

const median = (values) => values.toSorted((a, b) => a - b)[Math.floor((values.length - 1) / 2)];

/** The ranks that have the highest score, if that is over `margin` times the median of the others. */
function standingOut(scores, margin) {
  const values = [...scores.values()].sort((a, b) => b - a);
  if (values.length < 2 || values[0] <= margin * median(values.slice(1))) return [];
  return [...scores.keys()].filter((rank) => scores.get(rank) === values[0]);
}

/** Tokens a second for each running request, over the last half minute. Null unless it has work now. */
export function speedOf({ age, running, tokens_per_second: rates }) {
  const points = [...age.keys()].filter((i) => age[i] <= 30 && running[i] > 0 && rates[i] !== null);
  if (!points.includes(age.length - 1)) return null;
  return sum(points.map((i) => rates[i])) / sum(points.map((i) => running[i]));
}

/** The numbers of the busiest and of the slowest ranks. Among ranks that are alike there are none. */
export function standouts(ranks, histories) {
  const [loads, slowness] = [new Map(), new Map()];
  for (const { rank, health } of ranks) {
    const history = histories.get(rank);
    if (!history || toneOf(health) === "error") continue;
    const [running, queued, speed] = [history.running.at(-1), history.queued.at(-1), speedOf(history)];
    if (running !== null || queued !== null) loads.set(rank, running + queued);
    if (speed !== null) slowness.set(rank, 1 / speed);
  }
  return { busiest: standingOut(loads, 1.1), slowest: standingOut(slowness, 1.25) };
}
