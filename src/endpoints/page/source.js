/** How long an answer may take before what is on the screen counts as old. */
const PATIENCE = 2500;
const GIVE_UP = 30000;

/** One of the exporter's JSON routes, asked again `interval` milliseconds after each answer. */
export class Source {
  data = null;
  /** When the request that brought `data` was made. */
  time = null;
  /** Why the last request brought nothing. */
  error = null;
  #askedAt = null;
  #dueAt = 0;

  constructor(route, interval) {
    // Built from the origin, because fetch() refuses an address that carries a password.
    this.url = new URL(route, location.origin + location.pathname);
    this.interval = interval;
  }

  get isSilent() {
    return this.#askedAt !== null && Date.now() - this.#askedAt > PATIENCE;
  }

  /** As after a time in a hidden tab, or asleep. */
  get isOld() {
    return this.time !== null && Date.now() - this.#dueAt > PATIENCE;
  }

  /** Asks if it is time to. Resolves to whether it did. */
  async refresh() {
    const now = Date.now();
    // The second test is for a clock that has been set back.
    if (this.#askedAt !== null || (now < this.#dueAt && this.#dueAt - now <= this.interval)) return false;
    this.#askedAt = now;
    let isRefused = false;
    try {
      const response = await fetch(this.url, { cache: "no-store", signal: AbortSignal.timeout(GIVE_UP) });
      isRefused = response.status >= 400 && response.status < 500;
      const isOurs = response.ok
        ? response.headers.get("Content-Type")?.startsWith("application/json")
        : response.headers.has("X-Error-From");
      if (!isOurs) this.error = `Something else answers in the exporter's place, with status ${response.status}`;
      else if (response.ok) [this.data, this.time, this.error] = [await response.json(), now, null];
      else this.error = `The exporter says: ${(await response.text()).slice(0, 500).trim()}`;
    } catch {
      this.error = "The exporter does not answer";
    }
    // A failure is tried again soon. A late answer may be from long ago, so it is due again at once.
    this.#dueAt = this.error && !isRefused ? Date.now() + 1000 : now + this.interval;
    this.#askedAt = null;
    return true;
  }
}
