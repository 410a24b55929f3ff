// The sidebar: the taxonomy as a tree, or what a search finds. Only open branches are built.

const opened = new Set(nodes.length <= 40 ? nodes : [root]);
let current = null;

function branch(node) {
  const item = h("li");
  function toggle() {
    if (!opened.delete(node)) opened.add(node);
    const rebuilt = branch(node);
    item.replaceWith(rebuilt);
    rebuilt.querySelector("a").focus();
  }
  const isOpen = opened.has(node) && node.children.length > 0;
  const twist = { type: "button", onclick: toggle, "aria-expanded": isOpen, "aria-label": `Kinds of ${node.title}` };
  const link = fill(classLink(node), { "aria-current": node === current ? "page" : null }, []);
  return fill(item, {}, [
    h("div", node.children.length > 0 && h("button", twist), link),
    isOpen && h("ul", node.children.map(branch)),
  ]);
}

const searchKey = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replaceAll("_", " ").toLowerCase().trim();

function searchResults(query) {
  const rank = (text) => (text === query ? 0 : text.startsWith(query) ? 1 : 2);
  const candidates = [
    ...nodes.map((node) => [node.title, node.name, () => [classLink(node), h("small", node.parents[0]?.title)]]),
    ...data.attributes.map((one) => [titleOf(one), `#${one.id}`, () => [attributeLink(one), h("small", "attribute")]]),
  ];
  const found = candidates
    .filter(([title, code]) => searchKey(title).includes(query) || searchKey(code).includes(query))
    .sort(([a], [b]) => rank(searchKey(a)) - rank(searchKey(b)));
  if (!found.length) return [h("p.note", "Nothing matches.")];
  return paged("ul.results", found, ([, , build]) => h("li", h("div", build())), 100);
}

function showTaxonomy() {
  const query = searchKey($("#search").value);
  $("#tree").replaceChildren(...(query ? searchResults(query) : [h("ul", branch(root))]));
}

/** Marks a node as the one on show, and opens the way to it. */
function reveal(node) {
  current = node;
  for (const step of node ? lineage(node) : []) opened.add(step);
  showTaxonomy();
  $("#tree [aria-current]")?.scrollIntoView({ block: "nearest" });
}

function setDrawer(isOpen) {
  $("#drawer").setAttribute("aria-expanded", isOpen);
  document.body.classList.toggle("drawer-open", isOpen);
}

const treeDepth = nodes.reduce((most, { depth }) => Math.max(most, depth), 1);
$("#tree").style.setProperty("--indent", `${Math.min(13, 110 / treeDepth)}px`);
$("#search").oninput = showTaxonomy;
$("#drawer").onclick = () => setDrawer(!document.body.classList.contains("drawer-open"));
$("#tree").onclick = ({ target }) => target.closest("a") && setDrawer(false);
$("#taxonomy").onkeydown = (event) => {
  const { key, target } = event;
  const stops = [$("#search"), ...$("#tree").querySelectorAll("a")];
  const row = target.closest("#tree li > div");
  const at = stops.indexOf(row?.querySelector("a") ?? target);
  if (key === "ArrowDown" || key === "ArrowUp") stops[at + (key === "ArrowDown" ? 1 : -1)]?.focus();
  else if (key === "Enter" && at === 0) stops[1]?.click();
  else if (row && key === "ArrowRight") row.querySelector("[aria-expanded=false]")?.click();
  else if (row && key === "ArrowLeft") row.querySelector("[aria-expanded=true]")?.click();
  else return;
  event.preventDefault();
};
