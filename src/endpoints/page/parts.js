// What several views are made of.
import { el } from "./dom.js";
import { rankName } from "./format.js";

const TONES = {
  good: ["alive"],
  warning: ["unknown", "warning", "pause", "restart"],
  error: ["error", "stall", "death"],
};

/** For a liveness, a severity or a kind of incident. Each tone has a sign as well as a colour. */
export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "plain";
export const badge = (state, tone = toneOf(state)) => el(`span.badge.${tone}`, state);

export const link = (href, ...children) => el("a", { href }, children);
export const rankAddress = (rank) => `?rank=${rank ?? "root"}`;
export const rankLink = (rank) => link(rankAddress(rank), rankName(rank));
export const explainAddress = (selector) => `?metric=${encodeURIComponent(selector)}`;

export function metricLink(name, matchers = "") {
  const shown = matchers ? `${name}{${matchers}}` : name;
  const quoted = `{${[`"${name.replace(/["\\]/g, "\\$&")}"`, matchers].filter(Boolean)}}`;
  return link(explainAddress(/^[\w:]+$/.test(name) ? shown : quoted), el("code", shown));
}

/** A long label value is folded until it has the focus. All of it is there to be copied. */
export const seriesText = (series) =>
  el(
    "code",
    series
      .split(/("(?:[^"\\]|\\.)*")/)
      .map((part, i) => (i % 2 && part.length > 80 ? el("span.folded", { tabindex: 0 }, part) : part)),
  );

export const section = (key, title, ...children) =>
  el("section", { id: key, "data-key": key }, el("h2", title), children);
export const terms = (pairs) =>
  el(
    "dl",
    pairs.filter(Boolean).map(([term, value]) => [el("dt", term), el("dd", value)]),
  );

/** Each row is its key and then its cells. On a narrow screen it becomes a list, in which each cell has its heading. */
export function table(headings, rows) {
  const row = ([key, ...cells]) =>
    el(
      "tr",
      { "data-key": key },
      cells.map((cell, i) => el("td", { "data-heading": headings[i] }, el("div", cell))),
    );
  const head = el(
    "tr",
    headings.map((heading) => el("th", { scope: "col" }, heading)),
  );
  return el("table", el("thead", head), el("tbody", rows.map(row)));
}

/** Text of any length, of which only the start shows until it is opened. */
export function longText(text) {
  const characters = [...text];
  if (characters.length <= 200) return el("p.dim", text);
  return el("details.dim", el("summary", `${characters.slice(0, 120).join("")}…`), el("p", text));
}

export function findingCard({ severity, code, subject, seen, effect, remedy, metric }) {
  return el(
    `article.card.edged.${severity}`,
    { "data-key": `${code} ${subject}` },
    el("h3", badge(severity), " ", code, " ", el("span.dim", subject)),
    terms([["Seen", seen], ["Effect", effect], ["Remedy", remedy], metric && ["Explain", metricLink(metric)]]),
  );
}
