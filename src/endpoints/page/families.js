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

/** As a scrape spells it. */
const served = (name) => name.replace(/^\d|[^\w:]/gu, "_");

/** Folding 20,000 families takes longer than a keystroke may, so it is done once for each list. */
const indexes = new WeakMap();
function indexOf(families) {
  const entry = (family) => ({
    family,
    names: [folded(family.name), folded(served(family.name))],
    help: folded(family.help),
  });
  if (!indexes.has(families)) indexes.set(families, families.map(entry));
  return indexes.get(families);
}

const withStem = (word) => [word, word.replace(SAMPLE_SUFFIX, "")].map(folded);

/** Those that have every word in their name come first, then those that need their help too. */
function withWords(index, text) {
  const words = [...new Set(text.split(/\s+/))].map(withStem);
  const [byName, byHelp] = [[], []];
  for (const { family, names, help } of index) {
    const inName = ([word, stem]) => names.some((name) => name.includes(word) || name === stem);
    if (words.every(inName)) byName.push(family);
    else if (words.every((word) => inName(word) || help.includes(word[0]))) byHelp.push(family);
  }
  return byName.concat(byHelp);
}

/** Those that are named anywhere in a selector, an expression or a line of a scrape. */
function namedIn(index, text) {
  const words = [...text.matchAll(/=~?\s*"(?:[^"\\]|\\.)*"|"([^"]+)"|[^\s"(){}[\],=!]+/g)];
  const own = /__name__\s*=\s*"([^"]+)"/.exec(text)?.slice(1) ?? [];
  const wanted = new Set(
    [...own, ...words.map(([word, quoted]) => quoted ?? word)].flatMap((word) => [
      ...withStem(word),
      folded(`${word}_total`),
    ]),
  );
  return index.filter(({ names }) => names.some((name) => wanted.has(name))).map(({ family }) => family);
}

function search(families, text) {
  const found = withWords(indexOf(families), text);
  return found.length > 0 ? found : namedIn(indexOf(families), text);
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

/** With `offer`, it has a link that does what Enter does. */
export function renderFamilies(text, wantedPage, { families }, offer) {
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
    offer &&
      found.length <= 1 &&
      el("p", link(explainAddress(text), found.length > 0 ? "Explain " : "Look for a name like ", el("code", text))),
    pager(),
    found.length > 0 && familyTable(found.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE)),
    pager(),
  );
}
