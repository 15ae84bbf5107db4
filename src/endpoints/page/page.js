// Chooses the view from the address, keeps its sources fresh, and says so when they are not.
import { followPointer } from "./chart.js";
import { el, update } from "./dom.js";
import { renderExplanation } from "./explain.js";
import { renderFamilies } from "./families.js";
import { clock } from "./format.js";
import { renderIncident, renderIncidents } from "./incidents.js";
import { explainAddress } from "./parts.js";
import { holdStill, rememberPlace, returnToPlace } from "./place.js";
import { renderRank } from "./ranks.js";
import { Source } from "./source.js";
import { banner, renderStatus } from "./status.js";

const [main, trouble, footer, form, input] = ["main", "#trouble", "footer", "form", "input"].map((selector) =>
  document.querySelector(selector),
);
const wholeStatus = new Source("api/status", 2000);
const charts = new Source("api/history", 2000);
const incidents = new Source("api/incidents", 2000);
const families = new Source("api/families", 10000);

/** Text that names no metric may be words to look for, so only then is the list of families needed. */
function explanationOf(text) {
  const explanation = new Source(`api/explain${explainAddress(text)}`, 4000);
  return {
    text,
    status: wholeStatus,
    get own() {
      return explanation.data?.found === false ? [explanation, families] : [explanation];
    },
    render: (status, data, list) => [renderExplanation(status, data), list && renderFamilies(text, 1, list, false)],
  };
}

/** Each view is drawn from a status and from sources of its own. */
function viewAt(address) {
  const { metric, find, page, rank, incident } = Object.fromEntries(new URLSearchParams(address));
  const view = (render, ...own) => ({ render, own, status: wholeStatus, text: find });
  if (metric) return explanationOf(metric);
  if (find !== undefined) return view((_, list) => renderFamilies(find, page, list, find.trim() !== ""), families);
  if (incident) return view(renderIncident, new Source(`api/incidents/${encodeURIComponent(incident)}`, 4000));
  if (incident === "") return view(renderIncidents, incidents);
  if (!rank) return view(renderStatus, charts, incidents);
  return {
    ...view((...data) => renderRank(rank, ...data), charts, incidents),
    status: new Source(`api/status?rank=${encodeURIComponent(rank)}`, 2000),
  };
}

let [address, view] = [null, null];
let hasArrived = false;
let isPressed = false;

const isSearch = () => new URLSearchParams(address).has("find");

/** Why the page may not be current, or null. A hidden tab is woken too seldom to tell by age. */
function doubt() {
  const sources = [view.status, ...view.own];
  if (sources.some((source) => source.isSilent)) return "The exporter does not answer";
  const error = view.status.error ?? view.own.find(({ data, error }) => data && error)?.error;
  return error ?? (!document.hidden && sources.some((source) => source.isOld) ? "Catching up" : null);
}

function showFreshness() {
  const { status } = view;
  const why = doubt();
  const times = [status, ...view.own].map(({ time }) => time).filter((time) => time !== null);
  const asOf = times.length > 0 && clock(Math.min(...times) / 1000);
  trouble.hidden = !why;
  update(trouble, why && `${why}.`, why && asOf && ` What follows is from ${asOf}.`);
  update(footer, asOf && `Updated at ${asOf}`);
  main.classList.toggle("stale", Boolean(why));
  const isStatusCurrent = status.data && !status.error && !status.isSilent;
  const title = isStatusCurrent ? status.data.headline.text : why;
  document.title = [title, "multiproc-exporter"].filter(Boolean).join(" · ");
}

function draw() {
  const { status, own, render } = view;
  const data = [status, ...own].map((source) => source.data);
  const isWhole = data.every(Boolean);
  const error = !status.error && own.find((source) => source.error)?.error;
  const notice = error ? el("p.card.edged.warning", { role: "alert" }, error) : el("p.dim", "Loading…");
  const top = status.data && banner(status.data, render === renderStatus && (incidents.data ?? { incidents: [] }));
  holdStill(() => update(main, top, isWhole ? render(...data) : notice));
  showFreshness();
  if (isWhole && !hasArrived) returnToPlace();
  hasArrived ||= isWhole;
}

/** A hidden tab still has a title to keep true. Nothing is redrawn between a press and its click. */
function tick() {
  for (const source of document.hidden && hasArrived ? [view.status] : [view.status, ...view.own]) {
    source.refresh().then((asked) => asked && !isPressed && draw());
  }
  showFreshness();
}

function followAddress() {
  if (address === location.search) return;
  [address, view, hasArrived] = [location.search, viewAt(location.search), false];
  if (input.value !== (view.text ?? "")) input.value = view.text ?? "";
  draw();
  tick();
}

function find() {
  if (!isSearch()) rememberPlace();
  history[isSearch() ? "replaceState" : "pushState"](null, "", `?find=${encodeURIComponent(input.value)}`);
  followAddress();
}

input.addEventListener("input", find);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (input.value.trim()) location.assign(explainAddress(input.value));
  else find();
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === input || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  input.select();
});
for (const type of ["click", "scrollend"]) addEventListener(type, () => hasArrived && rememberPlace());
addEventListener("pointerdown", ({ target }) => {
  isPressed = Boolean(target.closest?.("a"));
});
for (const type of ["pointerup", "pointercancel", "pointermove", "blur"]) {
  addEventListener(type, ({ buttons }) => {
    isPressed &&= buttons > 0;
  });
}
followPointer(draw);
addEventListener("popstate", followAddress);
addEventListener("pageshow", tick);
document.addEventListener("visibilitychange", tick);
setInterval(tick, 250);
followAddress();
