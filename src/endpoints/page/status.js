import { badge, counted, el, findingCard, link, metricLink, number, rankName, table, terms } from "./dom.js";

const sum = (counts) => Object.values(counts).reduce((a, b) => a + b, 0);

function tally(counts) {
  const present = Object.entries(counts).filter(([, count]) => count > 0);
  return present.map(([state, count]) => `${number(count)}\u00a0${state}`).join(", ") || "none";
}

function banner({ ranks, findings, finding_counts, root, series, shards, writers }) {
  const up = ranks.filter((rank) => rank.state === "up").length;
  const total = sum(finding_counts);
  const headline = `${up} of ${counted(ranks.length, "rank")} up, ${total ? counted(total, "finding") : "no findings"}`;
  return el(
    `section.banner.${findings[0]?.severity ?? "good"}`,
    el("strong", root.error ?? headline),
    el("p", el("code", root.path ?? root.configured)),
    el("p.dim", `${number(series)} series from ${counted(sum(shards), "shard")}; writers: ${tally(writers)}`),
  );
}

function rankCard({ rank, state, health, health_reason, writers, series, route }) {
  return el(
    `article.card.rank.${state}`,
    el("h3", link(route.slice(1), rankName(rank)), badge(state)),
    el("p", el("span.dim", "Health "), el(`strong.health.${health}`, health), `: ${health_reason}`),
    el("p", el("span.dim", "Writers "), tally(writers)),
    el("p", el("span.dim", "Series "), number(series)),
  );
}

function findingList({ findings, finding_counts }) {
  const unlisted = sum(finding_counts) - findings.length;
  return findings.length > 0 && [
    el("h2", "Findings"),
    findings.map(findingCard),
    unlisted > 0 && el("p.dim", `And ${number(unlisted)} more like these; doctor --json lists them all.`),
  ];
}

function layoutTerms({ root, layout }) {
  return terms([
    ["Root", el("code", root.configured)],
    layout.ranks_from_label
      ? ["Ranks from", ["the label ", el("code", layout.ranks_from_label)]]
      : ["Ranks in", el("code", layout.rank_dir)],
    ["Expected", layout.expected_ranks.join(", ") || "whichever appear"],
    ["Labels", el("code", [layout.label, ...Object.entries(layout.labels).map((pair) => pair.join("="))].join(", "))],
    ["/metrics", `the ${layout.view} view`],
    ["Named views", layout.named_views.flatMap((name) => [link(`metrics/view/${name}`, name), " "])],
    ["Profile", layout.profile + (layout.profile_is_picked ? " (picked by auto)" : "")],
    ["Liveness", layout.liveness],
    ["Compaction", layout.compaction ? "on" : "off"],
  ]);
}

function ruleRow({ match, settings, origin }) {
  const name = /[*?[{]/.test(match) ? el("code", match) : metricLink(match);
  return [name, Object.entries(settings).map((pair) => el("div", pair.join(": "))), el("span.dim", origin)];
}

export function renderStatus(status) {
  const families = status.largest_families.map(({ name, type, series, help }) => [
    [metricLink(name), el("div.dim", help)], type, number(series),
  ]);
  return [
    banner(status),
    el("h2", "Ranks"),
    el("div.ranks", status.ranks.map(rankCard)),
    findingList(status),
    families.length > 0 && [el("h2", "Largest families"), el("div.card", table(["Family", "Type", "Series"], families))],
    el("h2", "Layout"),
    el("div.card", layoutTerms(status)),
    el(
      "details",
      el("summary", counted(status.rules.length, "rule")),
      el("div.card", table(["Match", "Sets", "Defined at"], status.rules.map(ruleRow))),
    ),
  ];
}
