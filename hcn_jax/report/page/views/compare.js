// Two classes, and what speaks for one and against the other. hcn_jax.explain.criteria.compare does the same.

async function differences(one, other) {
  const [first, second] = await Promise.all([one, other].map(weightsOf));
  const gaps = data.attributes.map((attribute) => {
    const [a, b] = [first.get(attribute) ?? 0, second.get(attribute) ?? 0];
    const counts = isPaperHead ? a * b <= 0 : Math.abs(a - b) > 1e-9;
    return [attribute, counts ? a - b : 0];
  });
  return [largest(gaps), largest(gaps.map(([attribute, gap]) => [attribute, -gap]))];
}

function classSelect(chosen, properties) {
  const option = (node) => {
    const text = node.name === node.title ? node.title : `${node.title} (${node.name})`;
    return h("option", { value: node.id, selected: node === chosen ? "" : null }, text);
  };
  return h("select", properties, nodes.toSorted(byTitle).map(option));
}

async function compareView(...chosen) {
  const fallback = data.confusions[0]?.map((id) => nodes[id]) ?? [leaves[0], leaves[1] ?? root];
  const pair = [chosen[0] ?? fallback[0], chosen[1] ?? fallback[1]];
  const sides = await differences(...pair);
  const most = Math.max(...sides.map((terms) => terms[0]?.weight ?? 0));
  const shared = lineage(pair[0]).findLast((node) => isUnder(pair[1], node));

  function side(node, at) {
    function onchange({ target }) {
      history.replaceState(null, "", compareAddress(...pair.with(at, nodes[target.value])));
      showView({ inPlace: true });
    }
    function card({ attribute, weight }) {
      const term = attribute.citedBy.findLast((cited) => isUnder(node, cited.node));
      return attributeCard(attribute, node, weightLine(weight, most), term && onClass(term, `on ${term.node.title}`));
    }
    const photos = photosOf(node).map((row) => [row, WHOLE]);
    return h(
      `div.panel.side.side${at}`,
      classSelect(node, { onchange, "aria-label": at ? "Second class" : "First class" }),
      hasImages && h("div.strip", tiles(`Images of ${node.title}`, photos, 4, 1, 224)),
      h("h3", "Speaks for ", classLink(node)),
      sides[at].length
        ? paged("div.cards", sides[at], card, 6)
        : h("p.note", "Nothing does, except the lack of the other's attributes."),
    );
  }
  return [
    h("h1", wrappable(pair[0].title), h("span.rest", " or "), wrappable(pair[1].title), h("span.rest", "?")),
    h(
      "p.lead",
      "Both belong to ",
      classLink(shared),
      isPaperHead
        ? `. Each attribute below raises one score and lowers the other, by the gap between its weights, ${rounding()}.`
        : ". What they share cancels, so these attributes and the two biases are all that decides between them.",
    ),
    h("div.sides", pair.map(side)),
  ];
}
