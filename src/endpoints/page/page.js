import { el } from "./dom.js";
import { renderExplanation } from "./explain.js";
import { renderStatus } from "./status.js";

const metric = new URLSearchParams(location.search).get("metric");
const [route, render, interval] = metric
  ? [`api/explain?metric=${encodeURIComponent(metric)}`, renderExplanation, 5000]
  : ["api/status", renderStatus, 2000];
// Built from the origin, because fetch() refuses an address that carries a password.
const source = new URL(route, location.origin + location.pathname);
const [main, trouble, footer] = ["main", "#trouble", "footer"].map((selector) => document.querySelector(selector));
let shown = "";

/** Redraws only on a change, and keeps what the reader has opened, scrolled to or selected. */
function show(text) {
  if (text === shown || !getSelection().isCollapsed) return;
  shown = text;
  const kept = () => [...main.querySelectorAll("details, .scroll")];
  const before = kept().map(({ open, scrollLeft }) => ({ open, scrollLeft }));
  main.replaceChildren(el("div", render(JSON.parse(text))));
  kept().forEach((node, index) => Object.assign(node, before[index]));
}

async function refresh() {
  try {
    const response = await fetch(source, { cache: "no-store", signal: AbortSignal.timeout(10000) });
    const text = await response.text();
    if (!response.ok) throw new Error(text);
    show(text);
    trouble.hidden = true;
    footer.textContent = `Updated at ${new Date().toLocaleTimeString()}`;
  } catch (error) {
    trouble.textContent = error.name === "Error" ? error.message : "The exporter does not answer. What follows is old.";
    trouble.hidden = false;
  }
  main.classList.toggle("stale", !trouble.hidden);
}

async function poll() {
  if (!document.hidden || !shown) await refresh();
  setTimeout(poll, interval);
}

document.querySelector("input").value = metric ?? "";
poll();
