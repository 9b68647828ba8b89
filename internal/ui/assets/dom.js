// Builds elements and brings the page up to date with them. Text only ever enters as text nodes.

// h("a.card.bad", {href}, ...children). Attributes and children that are false or missing are left out.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
    }
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const identity = (node) => `${node.nodeName} ${node.id || node.dataset?.key || ""}`;

// patch keeps each element that is still wanted, and with it the focus, a selection and typed text.
function patch(parent, wanted) {
  const reusable = new Map();
  for (const node of parent.childNodes) {
    const key = identity(node);
    if (!reusable.has(key)) reusable.set(key, []);
    reusable.get(key).push(node);
  }
  const nodes = wanted.map((next) => {
    const node = reusable.get(identity(next))?.shift();
    return node ? reuse(node, next) : next;
  });
  for (const node of [...reusable.values()].flat()) node.remove();
  nodes.forEach((node, i) => {
    if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
  });
}

function reuse(node, next) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== next.data) node.data = next.data;
    return node;
  }
  for (const name of node.getAttributeNames()) {
    if (!next.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patch(node, [...next.childNodes]);
  return node;
}

// show makes children the content of parent. If the focused element goes, the focus stays in its section.
export function show(parent, ...children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  const focusTargets = [focused, focused?.closest("section"), parent];
  patch(parent, [...h("div", children).childNodes]);
  if (focused && document.activeElement !== focused) {
    focusTargets.find((element) => element?.isConnected)?.focus({ preventScroll: true });
  }
}
