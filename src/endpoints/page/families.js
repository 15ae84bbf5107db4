import { el } from "./dom.js";
import { counted, number } from "./format.js";
import { explainAddress, link, longText, metricLink, section, table } from "./parts.js";

const PAGE_SIZE = 100;
const SAMPLE_SUFFIX = /_(bucket|count|sum)$/;

/** Without case, accents or the difference between wide and narrow letters. */
const folded = (text) =>
  text
    .toUpperCase()
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "");

/** Folding 20,000 families takes longer than a keystroke may, so it is done once for each list. */
const indexes = new WeakMap();
function indexOf(families) {
  const entry = (family) => ({ family, name: folded(family.name), help: folded(family.help) });
  if (!indexes.has(families)) indexes.set(families, families.map(entry));
  return indexes.get(families);
}

/** The name in a selector or in a line of a scrape. Null for any other text. */
function nameIn(text) {
  const forms = [
    /^(?:\{\s*|# (?:HELP|TYPE|UNIT) )"([^"]+)"/,
    /^# (?:HELP|TYPE|UNIT) (\S+)/,
    /^([^\s{]+)\s*\{/,
    /^([\w:]*[_:][\w:]*)\s+(?:[-+]?(?:[\d.]+(?:e[-+]?\d+)?|Inf)|NaN)(?:\s+[\d.]+)?$/,
  ];
  return forms.map((form) => form.exec(text.trim())?.[1]).find(Boolean) ?? null;
}

/** Whether the text asks about one metric, rather than being words to look for. */
export function isSelector(text, families = []) {
  const [first, ...rest] = text.trim().split(/\s+/);
  const isNamed = ({ name }) => [first, `${first}_total`, first.replace(SAMPLE_SUFFIX, "")].includes(name);
  return nameIn(text) !== null || (rest.every((word) => !Number.isNaN(Number(word))) && families.some(isNamed));
}

/** Those that have every word in their name come first, then those that need their help too. */
function search(families, text) {
  const words = (nameIn(text) ?? text).split(/\s+/).map((word) => [word, word.replace(SAMPLE_SUFFIX, "")].map(folded));
  const [byName, byHelp] = [[], []];
  for (const { family, name, help } of indexOf(families)) {
    const inName = ([word, stem]) => name.includes(word) || name === stem;
    if (words.every(inName)) byName.push(family);
    else if (words.every((word) => inName(word) || help.includes(word[0]))) byHelp.push(family);
  }
  return byName.concat(byHelp);
}

export function familyTable(families) {
  const row = ({ name, type, help, series }) => [
    `${type} ${name}`,
    [metricLink(name), longText(help)],
    type,
    series === null ? "not served" : number(series),
  ];
  return el("div.card.families", table(["Family", "Type", "Series"], families.map(row)));
}

export function renderFamilies(text, wantedPage, { families }) {
  const found = search(families, text);
  const pages = Math.max(1, Math.ceil(found.length / PAGE_SIZE));
  const page = Math.min(Math.max(1, Math.floor(wantedPage) || 1), pages);
  const turn = (to, title) =>
    to >= 1 &&
    to <= pages &&
    el("a", { href: `?find=${encodeURIComponent(text)}&page=${to}`, "data-key": title }, title);
  const pager = () =>
    pages > 1 && el("nav.pager", turn(page - 1, "Previous"), `Page ${page} of ${pages}`, turn(page + 1, "Next"));
  const all = counted(families.length, "family", "families");
  return section(
    "families",
    el("span", { role: "status" }, text.trim() ? `${number(found.length)} of ${all}` : all),
    isSelector(text, families) && el("p", link(explainAddress(text), "Explain ", el("code", text))),
    pager(),
    found.length > 0 && familyTable(found.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE)),
    pager(),
  );
}
