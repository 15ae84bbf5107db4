// Keeps the reader's place: while the page changes, and for when they come back to it.

/** Runs `change`, and then scrolls so that the link under the pointer, or else the focus, is where it was. */
export function holdStill(change) {
  const focused = document.activeElement;
  const held = [document.querySelector("main a:hover"), focused].find((node) => {
    const top = node?.closest("main") && node.getBoundingClientRect().top;
    return top > 0 && top < innerHeight;
  });
  const top = held?.getBoundingClientRect().top;
  change();
  // A row that has moved loses the focus.
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
  if (held?.isConnected) scrollBy(0, held.getBoundingClientRect().top - top);
}

const all = (selector) => [...document.querySelectorAll(`main ${selector}`)];

export function rememberPlace() {
  const href = document.activeElement.getAttribute("href");
  const link = {
    href,
    nth: all("a")
      .filter((one) => one.getAttribute("href") === href)
      .indexOf(document.activeElement),
  };
  history.replaceState({ top: scrollY, link, open: all("details").map(({ open }) => open) }, "");
}

/** Call it once the view is drawn. The browser has tried before there was anything to scroll. */
export function returnToPlace() {
  const place = history.state;
  if (!place) {
    document.getElementById(location.hash.slice(1))?.scrollIntoView();
    return;
  }
  all("details").forEach((details, i) => {
    details.open = Boolean(place.open[i]);
  });
  all("a")
    .filter((one) => one.getAttribute("href") === place.link.href)
    [place.link.nth]?.focus({ preventScroll: true });
  scrollTo(0, place.top);
}
