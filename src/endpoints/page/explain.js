import { badge, counted, el, findingCard, metricLink, number, rankName, table, terms } from "./dom.js";

const result = ({ series, value }) => el("p", el("code", series), " ", el("strong", value ?? "is left out"));
const omitted = ({ series_omitted: count }) =>
  count > 0 && el("p.dim", `And ${number(count)} more series; add label matchers to see them.`);

function inputRow(input) {
  return [
    input.file === null ? counted(input.shards, "shard") : el("code", input.file),
    el(input.counted ? "strong" : "span.dim", input.value),
    input.counted ? "yes" : el("span.dim", `no: ${input.reason}`),
    [input.writer ?? "", input.engine && " (engine)"],
    [badge(input.liveness), " ", el("span.dim", input.evidence)],
  ];
}

function rankCard(rank) {
  const headings = ["Shard", "Value", "Counted", "Writer", "Liveness"];
  const place = `in ${counted(rank.shards, "shard")}${rank.mode ? `, as ${rank.mode}` : ""}`;
  return el(
    "article.card.inputs",
    el("h3", rankName(rank.rank), " ", badge(rank.state), " ", el("span.dim", place)),
    rank.launcher
      ? el("p.dim", "It holds only zeros, as a launcher does, so it is not counted beside the ranks.")
      : [rank.series.map((series) => [result(series), table(headings, series.inputs.map(inputRow))]), omitted(rank)],
  );
}

function weightTable({ metric, ranks }) {
  const headings = ["Rank", "Value", `Weight (${metric ?? "none found: a plain mean"})`];
  return table(headings, ranks.map(({ rank, value, weight }) => [rankName(rank), value, weight]));
}

function viewCard(title, view) {
  const series = view?.series ?? [];
  return el(
    "article.card",
    el("h3", title, " ", el("span.dim", view?.method ?? "")),
    series.length === 0 && el("p.dim", "No series."),
    series.map((one) => [result(one), one.weights && weightTable(one.weights)]),
    view && omitted(view),
  );
}

function familySection({ name, type, help, dropped, rules, idle_rules, views, ranks }) {
  const cite = (rule) => el("div.dim", `rule "${rule.match}" at ${rule.origin}`);
  const settings = [
    ...rules.map((rule) => [rule.key, [rule.value, cite(rule)]]),
    ...idle_rules.map((rule) => ["no effect on it", cite(rule)]),
  ];
  return [
    el(
      `section.banner.${dropped ? "warning" : "good"}`,
      el("h3", el("code", name), " ", el("span.dim", dropped ? `${type}, dropped by a rule` : type)),
      el("p", help),
      settings.length > 0 ? terms(settings) : el("p.dim", "No rule matches it."),
    ),
    !dropped && [el("h2", "Results"), viewCard("Combined view", views.combined), viewCard("Ranks view", views.ranks)],
    el("h2", "Shards"),
    ranks.map(rankCard),
  ];
}

export function renderExplanation({ metric, found, families, suggestions, findings }) {
  return [
    !found && el(
      "section.banner.warning",
      el("strong", `No shard holds ${metric}`),
      suggestions.map((name) => el("p", "Did you mean ", metricLink(name), "?")),
    ),
    findings.map(findingCard),
    families.map(familySection),
  ];
}
