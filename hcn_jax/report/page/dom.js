// Building elements. Strings only ever become text nodes, so no name can turn into markup.

const $ = (selector) => document.querySelector(selector);

function fill(element, properties, children) {
  for (const [key, value] of Object.entries(properties)) {
    if (key.startsWith("on")) element[key] = value;
    else if (key.startsWith("--")) element.style.setProperty(key, value);
    else if (value != null) element.setAttribute(key, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** h("a.button.small", {href}, "text", ...): the properties are optional, and false or null children are dropped. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  return fill(document.createElement(tag), { class: classes.join(" ") || null, ...properties }, children);
}

const svg = (tag, properties, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

const button = (text, onclick, style = "") => h(`button${style}`, { type: "button", onclick }, text);
const section = (title, note, ...children) => h("section", h("h2", title), note && h("p.note", note), children);
const joined = (items, separator) => items.flatMap((item, at) => (at ? [separator, item] : [item]));

/** A name such as 048.European_Goldfinch, allowed to wrap between its words. */
const wrappable = (name) => name.split(/(?<=_)/).flatMap((word, at) => (at ? [h("wbr"), word] : [word]));

const number = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;
const signed = (value) => (value < 0 ? "−" : "+") + Math.abs(value).toFixed(2);
const percent = (value) => `${(100 * value).toFixed(1)}%`;
const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
const sum = (values) => values.reduce((total, value) => total + value, 0);

/** A list that grows by a page at a time, so that thousands of items cost nothing until they are asked for. */
function paged(selector, items, build, pageSize) {
  const list = h(selector);
  const more = button("", () => grow()[0].querySelector("a")?.focus(), ".more");
  function grow() {
    const added = items.slice(list.children.length, list.children.length + pageSize).map((item) => build(item));
    list.append(...added);
    const left = items.length - list.children.length;
    Object.assign(more, { hidden: !left, textContent: `Show more (${left.toLocaleString("en")} left)` });
    return added;
  }
  grow();
  return [list, more];
}

/** What the browser remembers between visits. Some refuse that to files, and the page works without it. */
function remembered(key, value) {
  try {
    if (value !== undefined) localStorage.setItem(`hcn-${key}`, JSON.stringify(value));
    return JSON.parse(localStorage.getItem(`hcn-${key}`));
  } catch {
    return null;
  }
}
