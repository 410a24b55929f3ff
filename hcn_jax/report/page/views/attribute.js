// All attributes, and the page of one.

function attributesView() {
  const reach = (attribute) => sum(attribute.citedBy.map(({ weight }) => weight));
  function card(attribute) {
    const [first, ...others] = citations(attribute);
    const more = others.length > 0 && ` and ${others.length} more`;
    return attributeCard(attribute, null, first && h("p.caption", classLink(first.node), more));
  }
  return [
    h("h1", "Attributes"),
    h("p.lead", "Everything that the model looks for, with the classes that it defines. The weightiest come first."),
    h(
      "div.panel",
      paged(
        "div.cards",
        data.attributes.toSorted((a, b) => reach(b) - reach(a)),
        card,
        60,
      ),
    ),
  ];
}

const citations = (attribute) => attribute.citedBy.toSorted((a, b) => b.weight - a.weight);

function attributeView(attribute) {
  const sighting = ([row, peak], rank) =>
    h(
      "figure.sighting",
      photo(row, [peak]),
      h("figcaption", classLink(nodes[data.labels[row]]), h("div.value", number(attribute.strengths[rank]))),
    );
  const heatmaps = attribute.patches.flatMap(([row, peak], rank) => {
    const map = heatmap(attribute, rank);
    return map ? h("div.pair", photo(row, [peak]), map) : [];
  });
  const reliantCard = ([id, weight]) => classCard(nodes[id], weightLine(weight, attribute.reliant[0][1]));
  const citation = (term) =>
    h(
      isRemoved(attribute, term.node) ? "li.removed" : "li",
      h("span.label", classLink(term.node)),
      bar(term.weight / citations(attribute)[0].weight),
      h("span.value", number(term.weight)),
      editButton(attribute, term.node),
    );
  return [
    h("p.eyebrow", h("a", { href: "#attributes" }, "Attributes"), ` › ${attribute.id}`),
    h(
      "div.heading",
      h("h1", nameOf(attribute) ? attributeLabel(attribute) : `Attribute ${attribute.id}`),
      editButton(attribute),
    ),
    h(
      "div.panel.summary",
      attributeCard(attribute),
      h(
        "div",
        h("h3", attribute.citedBy.length ? "Part of the definition of" : "In no class's five largest criteria"),
        paged("ul.bars.editable", citations(attribute), citation, 6),
      ),
    ),
    heatmaps.length > 0 &&
      section(
        "Where it fires",
        ["From nothing ", h("span.scale"), " to the strongest value. ", HEATMAP_CAVEAT],
        h("div.panel.pairs", heatmaps),
      ),
    attribute.reliant.length > 0 &&
      section(
        "The classes that rely on it most",
        "By the weight that their scores give it.",
        h("div.panel", h("div.cards.small", attribute.reliant.map(reliantCard))),
      ),
    section(
      "Its strongest images",
      "With its strength in each.",
      h("div.panel", h("div.cards.nine", attribute.patches.map(sighting))),
    ),
  ];
}

const HEATMAP_CAVEAT =
  "A heatmap shows where on a coarse grid the attribute responds, and only its peak is scored. It does not show " +
  "what there caused the response, and a cell can respond to things outside its box.";
