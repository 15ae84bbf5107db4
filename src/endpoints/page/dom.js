// Every string from the exporter enters the page through append(), which makes it text.

/** An element; `tag` may carry classes, as in "p.dim". */
export function el(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes);
  node.append(...children.flat(Infinity).filter((child) => child !== null && child !== false));
  return node;
}

export const link = (href, ...children) => Object.assign(el("a", children), { href });
export const metricLink = (name) => link(`?metric=${encodeURIComponent(name)}`, el("code", name));
export const badge = (state) => el(`span.badge.${state}`, state);
export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const rankName = (rank) => (rank === null ? "Root" : `Rank ${rank}`);
export const terms = (pairs) => el("dl", pairs.map(([term, value]) => [el("dt", term), el("dd", value)]));

export function table(headings, rows) {
  const row = (tag, cells) => el("tr", cells.map((cell) => el(tag, cell)));
  return el("div.scroll", el("table", row("th", headings), rows.map((cells) => row("td", cells))));
}

export function findingCard({ severity, code, subject, seen, effect, remedy, metric }) {
  const pairs = [["Seen", seen], ["Effect", effect], ["Remedy", remedy]];
  if (metric) pairs.push(["Explain", metricLink(metric)]);
  const title = el("h3", badge(severity), " ", code, " ", el("span.dim", subject));
  return el(`article.card.finding.${severity}`, title, terms(pairs));
}
