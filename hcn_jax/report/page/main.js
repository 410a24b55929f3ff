// Routing: the address after # names the view, so every class, attribute and comparison has a link.

const VIEWS = {
  overview: overviewView,
  class: (name) => (nodeNamed(name) ? classView(nodeNamed(name)) : notFound(`class ${name}`)),
  attributes: attributesView,
  attribute: (id) => (attributes.has(+id) ? attributeView(attributes.get(+id)) : notFound(`attribute ${id} in use`)),
  compare: (name, parameters) => compareView(nodeNamed(name), nodeNamed(parameters.get("with"))),
  predictions: predictionsView,
  accuracy: accuracyView,
  edits: editsView,
};

const notFound = (what) => [h("h1", "Not found"), h("p.lead", `This model has no ${what}.`)];
const focusable = () => [...$("main").querySelectorAll("a, button, select, input")];
let latestRequest;

/** Shows the view that the address names; `inPlace` redraws it, keeping the scroll, the focus and opened lists. */
async function showView({ inPlace = false } = {}) {
  const request = (latestRequest = {});
  $("dialog").close(); // This hands the focus back to the button that opened it.
  const [focused, scrolled] = [focusable().indexOf(document.activeElement), scrollY];
  const lengths = [...$("main").querySelectorAll(".more")].map((more) => more.previousSibling.children.length);

  const parameters = new URLSearchParams(location.hash.slice(1));
  const view = Object.keys(VIEWS).find((name) => parameters.has(name)) ?? "overview";
  const content = await VIEWS[view](parameters.get(view), parameters);
  if (request !== latestRequest) return;
  for (const canvas of $("main").querySelectorAll("canvas.pending")) inView.unobserve(canvas);
  $("main").replaceChildren(h("div.view", { "data-address": location.hash }, content, namesNote()));

  document.title = view === "overview" ? data.title : `${$("h1").textContent} · ${data.title}`;
  $("#edit-count").textContent = edits.length || "";
  for (const tab of $("#tabs").children) tab.ariaCurrent = tab.hash.startsWith(`#${view}`) ? "page" : null;
  reveal(view === "class" ? nodeNamed(parameters.get(view)) : null);
  if (inPlace) {
    $("main")
      .querySelectorAll(".more")
      .forEach((more, at) => {
        while (!more.hidden && more.previousSibling.children.length < lengths[at]) more.click();
      });
    (focusable()[focused] ?? $("main")).focus({ preventScroll: true });
  }
  scrollTo(0, inPlace ? scrolled : 0);
}

addEventListener("hashchange", async () => {
  setDrawer(false);
  await showView();
  $("main").focus({ preventScroll: true });
});
addEventListener("beforeprint", () => document.querySelectorAll("canvas.pending").forEach((canvas) => canvas.paint()));
addEventListener("keydown", (event) => {
  if (event.key === "Escape") setDrawer(false);
  if (event.key === "/" && !event.target.matches("input, select") && !$("dialog").open) {
    event.preventDefault();
    setDrawer(true);
    $("#search").select();
  }
});
$("#skip").onclick = () => $("main").focus();
$("dialog").addEventListener("click", ({ target }) => target === $("dialog") && target.close());
$("#theme").onclick = () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
  remembered("theme", style.colorScheme);
};
document.documentElement.style.colorScheme = remembered("theme") ?? "";

showView();
