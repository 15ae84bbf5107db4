import { el } from "./dom.js";
import { counted, duration, number, rankName } from "./format.js";
import { badge, findingCard, link, longText, metricLink, rankLink, section, table, terms } from "./parts.js";

const omitted = ({ series_omitted: count }) =>
  count > 0 && el("p.dim", `And ${number(count)} more series, none larger. Add label matchers to see them.`);

/** The value comes first, so that no long label can push it off the screen. */
const result = ({ series, value }, detail) =>
  el("div.result", { "data-key": series }, el("p", el("strong", value ?? "Left out"), " ", el("code", series)), detail);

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

function rankCard(rank, status) {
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
  return el(
    "article.card.inputs",
    { "data-key": rank.rank },
    el("h3", health ? [rankLink(rank.rank), " ", badge(health)] : rankName(rank.rank), " ", el("span.dim", place)),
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

function familySection(family, status) {
  const { name, type, help, dropped, labels, notes, views, ranks } = family;
  const warnings = dropped ? ["A rule drops it, so it is in no view."] : notes;
  return section(
    `${type}:${name}`,
    [el("code", name), " ", el("span.dim", type)],
    longText(help),
    labels.length > 0 && el("div.labels", longText(`Labels: ${labels.join(", ")}`)),
    warnings.map((note) => el("p.card.edged.note.warning", { "data-key": note }, note)),
    !dropped && [viewCard("Combined view", views.combined), viewCard("Ranks view", views.ranks)],
    el("h3.part", "Rules"),
    ruleCard(family),
    ranks.length > 0 && el("h3.part", "Shards"),
    ranks.map((rank) => rankCard(rank, status)),
  );
}

export function renderExplanation(status, { metric, found, families, suggestions, findings }) {
  return [
    !found &&
      el(
        "div.card.edged.warning",
        el("h3", `No shard holds ${metric}`),
        suggestions.map((name) => el("p", "Did you mean ", metricLink(name), "?")),
        el("p", link(`?find=${encodeURIComponent(metric)}`, "Look for it in every name and help text")),
      ),
    findings.length > 0 && el("p", link("#findings", `${counted(findings.length, "finding")} may bear on it.`)),
    families.map((family) => familySection(family, status)),
    findings.length > 0 && section("findings", "Findings", findings.map(findingCard)),
  ];
}
