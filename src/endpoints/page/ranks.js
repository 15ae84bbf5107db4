import { el } from "./dom.js";
import { capitalised, clock, duration, hasRanks, number, rankName, tally } from "./format.js";
import { incidentSection } from "./incidents.js";
import { measuresOf, spanOf, tiles } from "./measures.js";
import { badge, findingCard, link, rankAddress, rankLink, section, terms } from "./parts.js";

/** Up to this many, all the ranks' cards fit on a screen. */
const FEW_RANKS = 8;
const MARKS = ["busiest", "slowest"];

/** What every card needs. A service without ranks is its own one card. */
function survey(status, history, { incidents }) {
  const isAlone = status.ranks.length > 0 && !hasRanks(status);
  const tracks = new Map(isAlone ? [[null, history.service]] : history.ranks.map((track) => [track.rank, track]));
  const hasSignals = status.ranks.some(({ signals }) => Object.keys(signals).length > 0);
  const measures = measuresOf([...tracks.values()], history, hasSignals);
  return { status, history, incidents, isAlone, tracks, hasSignals, measures, span: spanOf(history) };
}

const marksOf = (rank, { standouts }) => MARKS.filter((mark) => standouts[mark]?.ranks.includes(rank));
const incidentsOf = (rank, all) => all.incidents.filter(({ ranks }) => all.isAlone || ranks.includes(rank));
const overTheLast = ({ span }) => el("span.dim", `over the last ${duration(span.to - span.from)}`);
const stateOf = ({ health, tone }) => (health === "busy" && tone !== "good" ? "no progress" : health);

function rankCard(standing, all, title = rankLink(standing.rank)) {
  const { rank, tone, health_reason, health_since, stopped, recent } = standing;
  const track = all.tracks.get(rank);
  const since = stopped ?? health_since;
  return el(
    `article.card.edged.rank.${tone}`,
    { "data-key": rank },
    el(
      "h3",
      title,
      marksOf(rank, all.status).map((mark) => el("span.mark", { "data-key": mark }, mark)),
      badge(stateOf(standing), tone),
    ),
    el("p.reason", { title: health_reason }, `${capitalised(health_reason)}.`),
    el("p.since.dim", `Since ${clock(since)}, for ${duration(all.status.time - since)}`),
    track && tiles({ ...all, key: rank, now: recent, track, incidents: incidentsOf(rank, all) }),
  );
}

function serviceCard(all) {
  const track = all.history.service;
  const measures = measuresOf([track], all.history, all.hasSignals);
  return el(
    "article.card.service.large",
    { "data-key": "service" },
    el("h3", "All ranks"),
    tiles({ ...all, key: "service", measures, now: all.status.recent, track }),
  );
}

/** Both lines are always there, so that nothing below them moves. */
const standoutLines = ({ standouts }) =>
  MARKS.map((mark) =>
    el(
      "p.standout",
      { "data-key": mark },
      el("span.dim", `${capitalised(mark)}: `),
      standouts[mark] ? link(rankAddress(standouts[mark].ranks[0]), standouts[mark].text) : "none stands out",
    ),
  );

/** A small cell for each rank, so that many fit on one screen. */
function overview(status) {
  const cell = (standing) => {
    const { rank, health, tone } = standing;
    const marks = marksOf(rank, status);
    const word = tone === "good" ? marks.at(-1) : stateOf(standing).replace("no progress", "waiting");
    return el(
      `a.cell.${tone}${word ? ".notable" : ""}`,
      { href: rankAddress(rank), "data-key": rank, "aria-label": `${rankName(rank)}: ${[health, ...marks]}` },
      `${rank} ${word ?? ""}`.trim(),
    );
  };
  return el("div.cells", { "data-key": "cells" }, status.ranks.map(cell));
}

export function rankSection(status, history, incidents) {
  const all = survey(status, history, incidents);
  const { ranks } = status;
  return section(
    "ranks",
    [all.isAlone ? "Service " : "Ranks ", overTheLast(all)],
    ranks.length > FEW_RANKS && overview(status),
    ranks.length > 1 && all.hasSignals && standoutLines(status),
    el(
      `div.ranks${all.isAlone ? ".large" : ""}`,
      { "data-key": "cards" },
      !all.isAlone && serviceCard(all),
      ranks.map((rank) => rankCard(rank, all, all.isAlone ? link(rankAddress(null), "Details") : undefined)),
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

/** `wanted` is a number or "root", as the address has it. The status has that rank's findings. */
export function renderRank(wanted, status, history, incidents) {
  const rank = status.ranks.find((one) => String(one.rank ?? "root") === wanted);
  if (!rank) return el("p.card", `There is no rank ${wanted}. `, link("./", "See those that there are."));
  const all = survey(status, history, incidents);
  return [
    el("div.ranks.large", rankCard(rank, all, [all.isAlone ? "Service" : rankName(rank.rank), overTheLast(all)])),
    status.findings.length > 0 && section("findings", "Findings", status.findings.map(findingCard)),
    incidentSection(incidentsOf(rank.rank, all), status.time),
    section("details", "Details", el("div.card", rankTerms(rank, status.time))),
  ];
}
