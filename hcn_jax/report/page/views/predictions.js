// Predictions, each with the evidence that adds up to its score.

function predictionCard({ row, node: id, probability, evidence, others: [otherCount, otherSum], bias, score }) {
  const [node, truth] = [nodes[id], nodes[data.labels[row]]];
  const drawn = evidence.filter(({ contribution }) => contribution > 0);
  const line = (style, label, value) => h(`li${style}`, h("span.label", label), h("span.value", signed(value)));
  function term({ node: holder, attribute: column, contribution }, rank) {
    const attribute = attributes.get(column);
    const samples = tiles(`Patches of attribute ${column}`, boxed(attribute.patches.slice(0, 2)), 2, 1, 64);
    const highlight = ({ type }) => {
      card.classList.toggle("pointing", type === "mouseenter");
      card.querySelector(`.box.rank${rank}`)?.classList.toggle("pointed", type === "mouseenter");
    };
    return h(
      "li",
      { onmouseenter: highlight, onmouseleave: highlight },
      hasImages && contribution > 0 && h(`i.rank${rank}`, rank + 1),
      samples,
      h("span.label", attributeLink(attribute, nodes[holder]), holder !== id && h("small", nodes[holder].title)),
      h("span.value", signed(contribution)),
    );
  }
  const card = h(
    "article.panel.prediction",
    photo(
      row,
      drawn.map(({ peak }) => peak),
    ),
    h("h3", classLink(node), h("span.value", percent(probability))),
    !isUnder(node, truth) &&
      h("p.wrong", "Really ", classLink(truth), " · ", h("a", { href: compareAddress(truth, node) }, "compare")),
    h(
      "ul.evidence",
      evidence.map(term),
      otherCount > 0 && line(".rest", `${otherCount.toLocaleString("en")} more`, otherSum),
      line(".rest", "bias", bias),
      line(".total", "score", score),
    ),
  );
  return card;
}

function predictionsView() {
  const cards = (predictions) => paged("div.predictions", predictions, predictionCard, 8);
  return [
    h("h1", "Predictions"),
    h(
      "p.lead",
      "A class's score is a sum: each attribute's strength times its weight, plus a bias. ",
      hasImages && "A box marks where an attribute peaks, and the small patches show it at its strongest.",
    ),
    data.examples.length > 0 && section("Right answers", "Drawn at random.", cards(data.examples)),
    data.mistakes.length > 0
      ? section(
          "The worst mistakes",
          "Where the wrong class won by most, with different confusions first.",
          cards(data.mistakes),
        )
      : section("The worst mistakes", "It makes none on these images."),
  ];
}
