import { el } from "./dom.js";
import { familyTable } from "./families.js";
import { counted, hasRanks, number, sum, tally } from "./format.js";
import { incidentSection, lastIncident } from "./incidents.js";
import { findingCard, link, metricLink, section, table, terms } from "./parts.js";
import { rankSection } from "./ranks.js";

/** Every view starts with it. Only the status gives it `incidents`, and gets it in full. */
export function banner(status, incidents) {
  const { root, series, shards, writers, finding_counts, headline } = status;
  const size = `${number(series)} series from ${counted(sum(Object.values(shards)), "shard")}`;
  const findings = sum(Object.values(finding_counts));
  return el(
    `section.card.edged.banner.${headline.tone}`,
    { "data-key": "banner" },
    el(`strong.badge${root.error ? "" : ".clamped"}`, { role: "status", title: headline.text }, headline.text),
    el(
      "p.leads",
      findings > 0
        ? link(`${incidents ? "" : "./"}#findings`, counted(findings, "finding"))
        : el("span.dim", "No findings"),
      incidents && lastIncident(incidents, status.time),
    ),
    incidents && el("p.dim.clamped", el("code", root.path ?? root.configured), `: ${size}; writers: ${tally(writers)}`),
  );
}

function findingSection(status) {
  const { findings, finding_counts } = status;
  const where = hasRanks(status) ? "A rank's page" : "The page of details";
  const unlisted = sum(Object.values(finding_counts)) - findings.length;
  return (
    findings.length > 0 &&
    section(
      "findings",
      "Findings",
      findings.map(findingCard),
      unlisted > 0 && el("p.dim", `And ${number(unlisted)} more like these. ${where} has all of its own.`),
    )
  );
}

function layoutTerms(status) {
  const { root, layout } = status;
  const links = (routes) => routes.map((route) => [link(route, `/${route}`), " "]);
  const ranked = (...items) => (hasRanks(status) ? items : []);
  const labels = [...ranked(layout.label), ...Object.entries(layout.labels).map((pair) => pair.join("="))];
  const views = [...ranked("ranks", "combined"), ...layout.named_views.map((name) => `view/${name}`)];
  return terms([
    ["Root", el("code", root.configured)],
    ...ranked(
      layout.ranks_from_label
        ? ["Ranks from", ["the label ", el("code", layout.ranks_from_label)]]
        : ["Ranks in", el("code", layout.rank_dir)],
      ["Expected", layout.expected_ranks.join(", ") || "whichever appear"],
      ["/metrics", `the ${layout.view} view`],
    ),
    labels.length > 0 && ["Labels", el("code", labels.join(", "))],
    views.length > 0 && ["Views", links(views.map((view) => `metrics/${view}`))],
    ["Other routes", links(["sd", "-/metrics", "api/status"])],
    ["Profile", layout.profile + (layout.profile_is_picked ? " (picked by auto)" : "")],
    ["Liveness", layout.liveness],
    ["Compaction", layout.compaction ? "on" : "off"],
  ]);
}

function ruleRow({ match, settings, origin }) {
  const name = /[*?[{]/.test(match) ? el("code", match) : metricLink(match);
  return [origin, name, Object.entries(settings).map((pair) => el("div", pair.join(": "))), el("span.dim", origin)];
}

export function renderStatus(status, history, incidents) {
  const largest = status.largest_families;
  return [
    rankSection(status, history, incidents),
    findingSection(status),
    incidentSection(incidents.incidents, status.time),
    largest.length > 0 &&
      section("largest", "Largest families", familyTable(largest), el("p", link("?find=", "Browse all the families"))),
    section("layout", "Layout", el("div.card", layoutTerms(status))),
    status.rules.length > 0 &&
      el(
        "details.rules",
        el("summary", counted(status.rules.length, "rule")),
        el("div.card", table(["Match", "Sets", "Defined at"], status.rules.map(ruleRow))),
      ),
  ];
}
