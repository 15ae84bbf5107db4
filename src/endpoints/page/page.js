// Chooses the view from the address, keeps its sources fresh, and says so when they are not.
import { el, update } from "./dom.js";
import { renderExplanation } from "./explain.js";
import { isSelector, renderFamilies } from "./families.js";
import { clock } from "./format.js";
import { explainAddress } from "./parts.js";
import { renderRank } from "./ranks.js";
import { Source } from "./source.js";
import { banner, renderStatus } from "./status.js";
import { headline } from "./verdict.js";

const [main, trouble, footer, form, input] = ["main", "#trouble", "footer", "form", "input"].map((selector) =>
  document.querySelector(selector),
);
const status = new Source("api/status", 2000);
const charts = new Source("api/history", 2000);
const families = new Source("api/families", 10000);

/** Each view is drawn from the status and from one source of its own. */
function viewAt(address) {
  const { metric, find, page, rank } = Object.fromEntries(new URLSearchParams(address));
  if (metric)
    return {
      text: metric,
      source: new Source(`api/explain${explainAddress(metric)}`, 4000),
      render: renderExplanation,
    };
  if (find !== undefined)
    return { text: find, source: families, render: (_, list) => renderFamilies(find, page, list) };
  if (rank) return { source: charts, render: (...data) => renderRank(rank, ...data) };
  return { source: charts, render: renderStatus };
}

let [address, view] = [null, null];
let anchor = location.hash.slice(1);

/** Why the page may not be current, or null. A hidden tab is woken too seldom to tell by age. */
function doubt() {
  const sources = [status, view.source];
  if (sources.some((source) => source.isSilent)) return "The exporter does not answer";
  const error = status.error ?? (view.source.data && view.source.error);
  return error ?? (!document.hidden && sources.some((source) => source.isOld) ? "Catching up" : null);
}

function showFreshness() {
  const why = doubt();
  const times = [status.time, view.source.time].filter((time) => time !== null);
  const asOf = times.length > 0 && clock(Math.min(...times) / 1000);
  trouble.hidden = !why;
  update(trouble, why && `${why}.`, why && asOf && ` What follows is from ${asOf}.`);
  update(footer, asOf && `Updated at ${asOf}`);
  main.classList.toggle("stale", Boolean(why));
  const isStatusCurrent = status.data && !status.error && !status.isSilent;
  const title = isStatusCurrent ? headline(status.data).text : why;
  document.title = [title, "multiproc-exporter"].filter(Boolean).join(" · ");
}

function draw() {
  const { data, error } = view.source;
  const notice =
    error && !status.error ? el("p.card.edged.warning", { role: "alert" }, error) : el("p.dim", "Loading…");
  const body = status.data && data ? view.render(status.data, data) : notice;
  const focused = document.activeElement;
  update(main, status.data && banner(status.data, view.render === renderStatus), body);
  // A row that has moved loses the focus.
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
  showFreshness();
  // The browser has looked for it before it was there.
  if (anchor && status.data && data) {
    document.getElementById(anchor)?.scrollIntoView();
    anchor = "";
  }
}

/** A hidden tab still has a title to keep true. */
function tick() {
  for (const source of document.hidden && view.source.data ? [status] : [status, view.source]) {
    source.refresh().then((asked) => asked && draw());
  }
  showFreshness();
}

function followAddress() {
  if (address === location.search) return;
  [address, view] = [location.search, viewAt(location.search)];
  if (input.value !== (view.text ?? "")) input.value = view.text ?? "";
  draw();
  tick();
}

function find() {
  history[view.source === families ? "replaceState" : "pushState"](
    null,
    "",
    `?find=${encodeURIComponent(input.value)}`,
  );
  followAddress();
}

input.addEventListener("input", find);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (isSelector(input.value, families.data?.families) || (input.value === view.text && view.source !== families))
    location.assign(explainAddress(input.value));
  else find();
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === input || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  input.select();
});
addEventListener("popstate", followAddress);
addEventListener("pageshow", tick);
document.addEventListener("visibilitychange", tick);
setInterval(tick, 250);
followAddress();
