// A class: its definition, what it inherits, its kinds, and what it is mistaken for.

async function classView(node) {
  const ancestors = node.ancestors.filter(({ terms }) => terms.length).reverse();
  const share = sum(node.terms.map(({ weight }) => weight)) / node.total;
  const facts = [
    node.images ? `${node.right} of ${counted(node.images, "held-out image")} right` : "No held-out images",
    node.name !== node.title && node.name,
    isPaperHead && node.terms.length > 0 && `these entries hold ${percent(share)} of its row of criteria`,
    !node.terms.length && "it adds no attribute of its own",
  ];
  const inheritance = isPaperHead
    ? "Its prototype is the sum of its own criteria and these."
    : "Its score is its own evidence, plus theirs, plus a bias, and nothing else.";
  return [
    h("nav.eyebrow", { "aria-label": "Ancestors" }, joined(lineage(node).slice(0, -1).map(classLink), " › ")),
    h("h1.definition", h("span", wrappable(node.title)), h("span.rest", definition(node))),
    h("p.note", facts.filter(Boolean).join(" · ")),
    equation(node),
    isPaperHead && (await decidingWeights(node)),
    ancestors.length > 0 && section("What it inherits", inheritance, entries(ancestors)),
    node.children.length > 0 && section(`Kinds of ${node.title}`, null, entries(node.children)),
    neighbours(node),
  ];
}

async function decidingWeights(node) {
  const terms = largest(await weightsOf(node));
  const card = ({ attribute, weight }) =>
    attributeCard(
      attribute,
      node,
      weightLine(weight, terms[0].weight),
      h("div.foot", h("span"), editButton(attribute, node)),
    );
  const note = `The paper's head decides with dense classifier weights, not with the criteria. The largest, ${rounding()}:`;
  return terms.length > 0 && section("What decides it", note, h("div.panel", paged("div.cards", terms, card, 6)));
}

/** Links that compare a class with those that it is mistaken for, then with its siblings. */
function neighbours(node) {
  const mistaken = new Map(data.confusions.filter(([label]) => label === node.id).map(([, id, n]) => [nodes[id], n]));
  const others = new Set([...mistaken.keys(), ...node.parents.flatMap(({ children }) => children)]);
  others.delete(node);
  const chip = (other) =>
    h(
      "a.chip",
      { href: compareAddress(node, other) },
      other.title,
      mistaken.has(other) && h("small", `answered instead ${mistaken.get(other)}×`),
    );
  return others.size > 0 && section("Tell it apart from", null, h("div.chips", [...others].slice(0, 12).map(chip)));
}
