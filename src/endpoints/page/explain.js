import { el } from "./dom.js";
import { counted, duration, number, rankName } from "./format.js";
import {
  badge,
  findingCard,
  link,
  longText,
  metricLink,
  rankLink,
  section,
  seriesText,
  table,
  terms,
} from "./parts.js";

const omitted = ({ series_omitted: count }) =>
  count > 0 && el("p.dim", `And ${number(count)} more series, none larger. Add label matchers to see them.`);

/** The value comes first, so that no long label can push it off the screen. */
const result = ({ series, value, in_combined, route }, detail) =>
  el(
    "div.result",
    { "data-key": `${route} ${series}` },
    el(
      "p",
      el("strong", value ?? "Left out"),
      " ",
      seriesText(series),
      route && [" at ", link(route.slice(1), route)],
      value !== null && in_combined === false && [" ", el("em.badge.warning", "not in the combined value")],
    ),
    detail,
  );

const inputRow = (input, now) => [
  input.file ?? `${input.liveness} ${input.reason}`,
  input.file === null ? counted(input.shards, "shard") : el("code", input.file),
  [
    el(input.counted ? "strong" : "span.dim", input.value),
    input.timestamp !== null && ` (${duration(now - input.timestamp)} old)`,
  ],
  input.counted ? "yes" : `no: ${input.reason}`,
  [input.writer ?? "", input.engine && " (engine)"],
  [badge(input.liveness), " ", el("span.dim", input.evidence)],
];

function rankCard(rank, status, hasRanks) {
  const headings = ["Shard", "Value", "Counted", "Writer", "Liveness"];
  const inputs = ({ changed, ended, inputs }) => [
    changed !== null &&
      el("p.dim", `Unchanged for ${duration(status.time - changed)}${ended ? ", so max_age leaves it out" : ""}.`),
    table(
      headings,
      inputs.map((input) => inputRow(input, status.time)),
    ),
  ];
  const place = `in ${counted(rank.shards, "shard")}${rank.mode ? `, as ${rank.mode}` : ""}`;
  const health = status.ranks.find((one) => one.rank === rank.rank)?.health;
  const title = health ? [rankLink(rank.rank), " ", badge(health)] : rankName(rank.rank);
  return el(
    "article.card.inputs",
    { "data-key": rank.rank },
    el("h3", hasRanks ? title : "The service", " ", el("span.dim", place)),
    rank.launcher
      ? el("p.dim", "It holds only zeros, as a launcher does, so it is not counted beside the ranks.")
      : [rank.series.map((series) => result(series, inputs(series))), omitted(rank)],
  );
}

function weightTable({ metric, ranks }) {
  return [
    el("p.dim", metric ? ["The weights are from ", el("code", metric)] : "No weight was found, so it is a plain mean."),
    table(
      ["Rank", "Value", "Weight"],
      ranks.map(({ rank, value, weight }) => [rank, rankName(rank), value, weight]),
    ),
  ];
}

function viewCard(title, view) {
  const series = view?.series ?? [];
  return el(
    "article.card.view",
    el("h3", title, " ", el("span.dim", view?.method ?? "")),
    series.length === 0 && el("p.dim", "No series."),
    series.map((one) => result(one, one.weights && weightTable(one.weights))),
    view && omitted(view),
  );
}

function ruleCard({ rules, idle_rules }) {
  const cite = (rule) => el("div.dim", `rule "${rule.match}" at ${rule.origin}`);
  const settings = [
    ...rules.map((rule) => [rule.key, [rule.value, cite(rule)]]),
    ...idle_rules.map((rule) => ["no effect on it", cite(rule)]),
  ];
  return el("div.card", settings.length > 0 ? terms(settings) : el("p.dim", "No rule matches it."));
}

const familySection = (key, { name, type, help }, ...children) =>
  section(`${key}:${type}:${name}`, [el("code", name), " ", el("span.dim", type)], longText(help), children);

function shardsSection(family, status, hasRanks) {
  const { dropped, labels, notes, views, ranks, has_one_view } = family;
  const warnings = dropped ? ["A rule drops it, so it is in no view."] : notes;
  return familySection(
    "shards",
    family,
    labels.length > 0 && el("div.labels", longText(`Labels: ${labels.join(", ")}`)),
    warnings.map((note) => el("p.card.edged.note.warning", { "data-key": note }, note)),
    !dropped && [
      !has_one_view && viewCard("Combined view", views.combined),
      viewCard(hasRanks ? "Ranks view" : "Served", views.ranks),
    ],
    el("h3.part", "Rules"),
    ruleCard(family),
    ranks.length > 0 && el("h3.part", "Shards"),
    ranks.map((rank) => rankCard(rank, status, hasRanks)),
  );
}

const computedSection = (family) =>
  familySection(
    family.source,
    family,
    el(
      "article.card.computed",
      el("p.dim", family.source),
      family.series.length === 0 && el("p", "No series fits the matchers."),
      family.series.map((one) => result(one)),
      omitted(family),
    ),
  );

export function renderExplanation(status, explanation) {
  const { metric, matchers, found, has_ranks, families, computed, suggestions, findings } = explanation;
  return [
    !found &&
      el(
        "div.card.edged.warning.unknown",
        el("h3", `No metric is named ${metric}`),
        suggestions.map((name) => el("p", "Did you mean ", metricLink(name, matchers), "?")),
      ),
    findings.length > 0 && el("p", link("#findings", `${counted(findings.length, "finding")} may bear on it.`)),
    families.map((family) => shardsSection(family, status, has_ranks)),
    computed.map(computedSection),
    findings.length > 0 && section("findings", "Findings", findings.map(findingCard)),
  ];
}
