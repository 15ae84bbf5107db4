import { el } from "./dom.js";
import { capitalised, clock, duration, hasRanks, percent, rankName } from "./format.js";
import { measuresOf, spanOf, tiles } from "./measures.js";
import { badge, link, section, table, terms, toneOf } from "./parts.js";

const MOST_LISTED = 10;

const incidentLink = ({ id, summary }) => link(`?incident=${encodeURIComponent(id)}`, capitalised(summary));
const lengthOf = ({ began, ended }, now) => duration((ended ?? now) - began) + (ended === null ? ", ongoing" : "");

/** For the banner. One that ended in the last hour is what the reader has most likely come about. */
export function lastIncident({ incidents }, now) {
  if (incidents.length === 0) return el("span.dim", "No incidents");
  const fresh = incidents.filter(({ ended }) => ended === null || now - ended < 3600);
  const { began, ended, ...told } = fresh.find(({ kind }) => toneOf(kind) === "error") ?? incidents[0];
  const more = fresh.length > 1 ? `; ${fresh.length} incidents in the last hour` : "";
  return el(
    fresh.length > 0 ? "span.fresh" : "span.dim",
    incidentLink(told),
    ` at ${clock(began)} (${lengthOf({ began, ended }, now)})${more}`,
  );
}

export function incidentSection(incidents, now, most = MOST_LISTED) {
  const row = (incident) => [
    incident.id,
    clock(incident.began),
    [el(`span.badge.${toneOf(incident.kind)}`), incidentLink(incident)],
    lengthOf(incident, now),
    incident.cause ?? `${capitalised(incident.reason)}.`,
  ];
  return (
    incidents.length > 0 &&
    section(
      "incidents",
      "Incidents",
      el("div.card.incidents", table(["Began", "What", "Lasted", "Why"], incidents.slice(0, most).map(row))),
      incidents.length > most && el("p", link("?incident=", "See all the incidents")),
    )
  );
}

export const renderIncidents = (status, { incidents }) =>
  incidentSection(incidents, status.time, Infinity) || el("p.card", "No incident is recorded.");

function minutesBefore(incident) {
  const { history } = incident.evidence;
  const card = (track, key, title) => {
    const now = Object.fromEntries(Object.entries(track).map(([name, values]) => [name, values?.at?.(-1)]));
    const measures = measuresOf([track], history, false);
    return el(
      "article.card.large",
      { "data-key": key },
      el("h3", title),
      tiles({ key, measures, now, track, span: spanOf(history), incidents: [incident] }),
    );
  };
  return [
    history.ranks.filter(({ rank }) => rank !== null).map((track) => card(track, track.rank, rankName(track.rank))),
    card(history.service, "service", "The service"),
  ];
}

function evidenceSections(incident) {
  const { processes, ranks, command } = incident.evidence;
  const processRow = ({ pid, role, conduct, state, cpu_cores, wait_channel, title }) => [
    pid,
    pid,
    role,
    state === null ? conduct : `${conduct} (${state})`,
    cpu_cores === null ? "–" : percent(cpu_cores),
    wait_channel ?? "–",
    el("code", title),
  ];
  const ranked = (cell) => (hasRanks(incident.evidence) ? [cell] : []);
  const rankRow = ({ rank, health, tone, stopped, server }) => [
    rank,
    ...ranked(rank ?? "root"),
    badge(health, tone),
    stopped === null ? "–" : clock(stopped),
    capitalised(server),
  ];
  const tableCard = (headings, rows) => el("div.card.evidence", table(headings, rows));
  return [
    processes.length > 0 &&
      section(
        "processes",
        "Processes",
        tableCard(["Pid", "Role", "Was", "CPU", "Waiting in", "Title"], processes.map(processRow)),
      ),
    section("answers", "Health", tableCard([...ranked("Rank"), "Health", "Stopped", "The server"], ranks.map(rankRow))),
    section("before", "The minutes before", minutesBefore(incident)),
    el(
      "p.dim",
      command && `${command}. `,
      `For the last scrape${command ? " and that command's output" : ""}, run on its host: `,
      el("code", `multiproc-exporter incidents ${incident.id}`),
    ),
  ];
}

export function renderIncident(status, incident) {
  const { kind, summary, began, known, ended, outcome, reason, cause, evidence } = incident;
  const end = outcome === null ? `unseen, after ${clock(ended)}` : `${clock(ended)}, and then ${outcome}`;
  return [
    el(
      `article.card.edged.incident.${toneOf(kind)}`,
      el("h3", badge(capitalised(summary), toneOf(kind))),
      terms([
        cause && ["Cause", el("strong", cause)],
        ["Began", clock(began)],
        ["Seen", `after ${duration(known - began)}: ${reason}`],
        ended !== null && ["Ended", end],
        ["Lasted", lengthOf(incident, status.time)],
      ]),
    ),
    evidence ? evidenceSections(incident) : el("p.dim", "Evidence is kept for the newest stalls and deaths."),
  ];
}
