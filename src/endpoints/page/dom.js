// Every string from the exporter enters the page as a text node or as an attribute's value, never as markup.

const SVG_TAGS = ["svg", "path", "line"];

const nodesOf = (children) =>
  children
    .flat(Infinity)
    .filter((child) => child !== null && child !== undefined && child !== false)
    .map((child) => (child instanceof Node ? child : new Text(child)));

/** An element. `tag` may carry classes, as in "p.dim", and a plain object of attributes may come first. */
export function el(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = SVG_TAGS.includes(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  if (classes.length > 0) node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  for (const child of nodesOf(children)) node.append(child);
  return node;
}

/** Siblings by what they stand for: their `data-key`, or else their place among those of their kind. */
function byKey(nodes) {
  const counts = new Map();
  return new Map(
    nodes.map((node) => {
      const kind = `${node.nodeName} ${node.dataset?.key ?? ""}`;
      counts.set(kind, (counts.get(kind) ?? 0) + 1);
      return [`${counts.get(kind)} ${kind}`, node];
    }),
  );
}

/** Replaces only the characters that differ, so that a selection in the others stays. */
function updateText(node, text) {
  const old = node.data;
  const shorter = Math.min(old.length, text.length);
  let [head, tail] = [0, 0];
  while (head < shorter && old[head] === text[head]) head++;
  while (head + tail < shorter && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
  node.replaceData(head, old.length - head - tail, text.slice(head, text.length - tail));
}

function updateNode(node, model) {
  if (node.isEqualNode(model)) return;
  if (node instanceof Text) return updateText(node, model.data);
  // Whether a section is open is the reader's choice.
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  update(node, [...model.childNodes]);
}

/** Makes `parent` hold `children`, keeping the nodes that it can, and with them focus, selection and scrolling. */
export function update(parent, ...children) {
  const [present, wanted] = [byKey([...parent.childNodes]), byKey(nodesOf(children))];
  for (const [key, node] of present) if (!wanted.has(key)) node.remove();
  let next = parent.firstChild;
  for (const [key, model] of wanted) {
    const node = present.get(key) ?? model;
    if (node !== model) updateNode(node, model);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}
