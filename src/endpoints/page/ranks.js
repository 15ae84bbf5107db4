import { chart } from "./chart.js";
import { el } from "./dom.js";
import { amount, bytes, capitalised, clock, duration, number, percent, rankName, tally } from "./format.js";
import { badge, findingCard, link, rankAddress, rankLink, section, terms, toneOf } from "./parts.js";
import { speedOf, standouts } from "./verdict.js";

const OF_AN_ENGINE = [
  { key: "running", title: "Running", show: amount },
  { key: "queued", title: "Queued", show: amount },
  { key: "cache_usage", title: "Cache", show: percent, least: 1 },
  { key: "tokens_per_second", title: "Tokens/s", show: amount },
];
const OF_AN_APPLICATION = [
  { key: "workers", title: "Workers", show: amount },
  { key: "cpu_cores", title: "CPU", show: percent, least: 1 },
  { key: "memory_bytes", title: "Memory", show: bytes },
];
/** Up to this many, all the ranks' cards fit on a screen. */
const FEW_RANKS = 8;

const highest = (values) => values.reduce((a, b) => Math.max(a, b ?? 0), 0);
const hasValues = (values) => values.some((value) => value !== null);

/** What every rank's card needs. All ranks share each chart's scale, so that they can be compared. */
function survey(status, history) {
  const histories = new Map(history.ranks.map((one) => [one.rank, one]));
  const isEngine =
    status.ranks.some(({ signals }) => Object.keys(signals).length > 0) ||
    history.ranks.some((one) => hasValues(one.running));
  // A daemon that has only just started has less to show.
  const seconds = Math.min(
    history.seconds,
    60 * Math.ceil(highest([1, ...history.ranks.map(({ age }) => age[0])]) / 60),
  );
  const measures = (isEngine ? OF_AN_ENGINE : OF_AN_APPLICATION).map((measure) => ({
    ...measure,
    top: highest([measure.least, ...history.ranks.map((one) => highest(one[measure.key]))]),
  }));
  return { time: status.time, seconds, histories, measures, ...standouts(status.ranks, histories) };
}

const marksOf = (rank, all) => ["busiest", "slowest"].filter((mark) => all[mark].includes(rank));

function measureTile({ key, title, show, top }, history, seconds) {
  const values = history[key];
  const peak = hasValues(values) ? `at most ${show(highest(values))}` : "no values";
  return el(
    "div.measure",
    { "data-key": key },
    el("span.dim", title),
    el("strong", values.at(-1) === null ? "–" : show(values.at(-1))),
    chart({ ages: history.age, values, seconds, top, label: `${title} in the last ${duration(seconds)}: ${peak}` }),
    el("span.dim.peak", peak),
  );
}

function rankCard({ rank, health, health_reason, health_since }, all, title = rankLink(rank)) {
  const history = all.histories.get(rank);
  return el(
    `article.card.edged.rank.${toneOf(health)}`,
    { "data-key": rank },
    el(
      "h3",
      title,
      marksOf(rank, all).map((mark) => el("span.mark", { "data-key": mark }, mark)),
      badge(health),
    ),
    el("p.reason", `${capitalised(health_reason)}.`),
    el("p.dim", `Since ${clock(health_since)}, for ${duration(all.time - health_since)}`),
    history &&
      el(
        "div.measures",
        all.measures.map((measure) => measureTile(measure, history, all.seconds)),
      ),
  );
}

function standoutLines(all) {
  const line = (title, ranks, describe) =>
    ranks.length > 0 &&
    el(
      "p",
      { "data-key": title },
      `${title}: `,
      ranks.map((rank) => [rankLink(rank), ", "]),
      describe(all.histories.get(ranks[0])),
    );
  const load = ({ running, queued }) =>
    `${amount(running.at(-1) ?? 0)} running and ${amount(queued.at(-1) ?? 0)} queued`;
  return [
    line("Busiest", all.busiest, load),
    line("Slowest", all.slowest, (history) => `${amount(speedOf(history))} tokens a second for each request`),
  ];
}

/** A small cell for each rank, so that many fit on one screen. */
function overview(ranks, all) {
  const cell = ({ rank, health }) => {
    const words = toneOf(health) === "good" ? marksOf(rank, all) : [health];
    return el(
      `a.cell.${toneOf(health)}${words.length > 0 ? ".notable" : ""}`,
      {
        href: rankAddress(rank),
        "data-key": rank,
        "aria-label": `${rankName(rank)}: ${[health, ...marksOf(rank, all)]}`,
      },
      [rank, ...words].join(" "),
    );
  };
  return el("div.cells", { "data-key": "cells" }, ranks.map(cell));
}

export function rankSection(status, history) {
  const all = survey(status, history);
  const { ranks } = status;
  const isAlone = ranks.length === 1 && ranks[0].rank === null;
  return section(
    "ranks",
    [isAlone ? "Service " : "Ranks ", el("span.dim", `over the last ${duration(all.seconds)}`)],
    ranks.length > FEW_RANKS && overview(ranks, all),
    standoutLines(all),
    el(
      `div.ranks${isAlone ? ".large" : ""}`,
      { "data-key": "cards" },
      ranks.map((rank) => rankCard(rank, all)),
    ),
  );
}

function rankTerms(rank, now) {
  const routeLink = (route) => link(route.slice(1), route);
  const signals = Object.entries(rank.signals).map(([name, value]) =>
    el("div", `${name}: ${value === null ? "–" : number(value, 3)}`),
  );
  return terms([
    ["Metrics", rank.state === "up" ? routeLink(rank.route) : `${rank.route} gives 503 while it is ${rank.state}`],
    rank.listen && ["Own port", rank.listen],
    ["Directory", el("code", rank.directory ?? "none")],
    ["Writers", tally(rank.writers)],
    rank.engines.length > 0 && ["Engines", rank.engines.join(", ")],
    ["Shards", tally(rank.shards)],
    ["Series", number(rank.series)],
    rank.last_progress !== null && ["Last progress", `${duration(now - rank.last_progress)} ago`],
    rank.state === "up" && signals.length > 0 && ["Signals", signals],
  ]);
}

/** `wanted` is a number or "root", as the address has it. */
export function renderRank(wanted, status, history) {
  const rank = status.ranks.find((one) => String(one.rank ?? "root") === wanted);
  if (!rank) return el("p.card", `There is no rank ${wanted}. `, link("./", "See those that there are."));
  const findings = status.findings.filter((finding) => finding.rank === rank.rank);
  const all = survey(status, history);
  return [
    el(
      "div.ranks.large",
      rankCard(rank, all, [rankName(rank.rank), el("span.dim", `over the last ${duration(all.seconds)}`)]),
    ),
    findings.length > 0 && section("findings", "Findings", findings.map(findingCard)),
    section("details", "Details", el("div.card", rankTerms(rank, status.time))),
  ];
}
