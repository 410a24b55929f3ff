// Predictions, each with the evidence that adds up to its score.

function predictionCard({ row, node: id, probability, evidence, others: [otherCount, otherSum], bias, score }) {
  const [node, truth] = [nodes[id], nodes[data.labels[row]]];
  const drawn = evidence.filter(({ contribution }) => contribution > 0);
  const line = (style, label, value) => h(`li${style}`, h("span"), h("span.label", label), h("span.value", signed(value)));
  const term = ({ node: holder, attribute, contribution }, rank) =>
    h(
      "li",
      h(contribution > 0 ? `i.rank${rank}` : "span", contribution > 0 && rank + 1),
      h("span.label", attributeLink(attributes.get(attribute), nodes[holder]), holder !== id && h("small", nodes[holder].title)),
      h("span.value", signed(contribution)),
    );
  return h(
    "article.panel.prediction",
    photo(row, drawn.map(({ peak }) => peak)),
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
}

function predictionsView() {
  const cards = (predictions) => paged("div.predictions", predictions, predictionCard, 8);
  return [
    h("h1", "Predictions"),
    h(
      "p.lead",
      "A class's score is a sum: each attribute's strength times its weight, plus a bias. ",
      hasImages && "A box marks where an attribute peaks; what it responds to can reach beyond the box.",
    ),
    data.examples.length > 0 && section("Right answers", "Drawn at random.", cards(data.examples)),
    data.mistakes.length > 0
      ? section("The worst mistakes", "Where the wrong class won by most, with different confusions first.", cards(data.mistakes))
      : section("The worst mistakes", "It makes none on these images."),
  ];
}
