// The first page: what the model is, how to read it, and where to start doubting it.

const statistic = (value, label) => h("div", h("b", value), h("span", label));

/** A class to explain the notation with: one that is recognised well and defined by attributes that it really has. */
function showcase() {
  const merit = ({ terms, right, images }) =>
    Math.min(...terms.map((term) => term.presence ?? 0)) + right / (images + 1) + 0.05 * Math.min(terms.length, 3);
  const defined = leaves.filter((node) => node.terms.length);
  return defined.sort((a, b) => merit(b) - merit(a))[0] ?? leaves[0];
}

/** The criteria that weigh most in their class while being least present in it. */
function doubtfulTerms() {
  const concern = ({ weight, node, presence }) =>
    (weight / sum(node.terms.map((term) => term.weight))) * (1 - presence);
  return nodes.flatMap((node) => node.terms.filter(isDoubtful)).sort((a, b) => concern(b) - concern(a));
}

function overviewView() {
  const example = showcase();
  const doubtful = doubtfulTerms();
  const groups = nodes.length - leaves.length - 1; // Without the root.
  let top = root;
  while (top.children.length === 1 && top.children[0].children.length) [top] = top.children;
  return [
    h("p.eyebrow", data.generated && "generated images · ", `${data.backbone} backbone · ${data.head} head`),
    h("h1", data.title),
    h("p.lead", "This model defines each class as an encyclopedia does: the group above it, plus a few things to see."),
    h(
      "div.statistics",
      data.metrics.top1 != null && statistic(percent(data.metrics.top1), "right on held-out images"),
      statistic(leaves.length.toLocaleString("en"), groups ? `classes in ${counted(groups, "group")}` : "classes"),
      statistic(attributes.size.toLocaleString("en"), "attributes in use"),
      statistic(root.images.toLocaleString("en"), hasImages ? "images behind this page" : "examples behind this page"),
    ),
    paperHeadNote(),
    !hasImages && h("p.notice", "This model was trained on precomputed features, so there are no images to show."),
    section(
      "How to read a definition",
      [
        hasImages &&
          "Each square of nine is one attribute: the patches, from nine different images, that excite it most. ",
        "The bar is its weight. Presence says how well it tells the class from the rest, from 0.5 (chance) to 1.",
      ],
      equation(example),
    ),
    doubtful.length > 0 &&
      section(
        "Worth a look",
        "These attributes define a class, yet held-out images of it hardly show them more than other images do. " +
          (isPaperHead
            ? "Such an entry says little about the class."
            : "A shortcut, such as a background, looks like this."),
        h("div.panel", paged("div.cards", doubtful, doubtfulCard, 6)),
      ),
    section(leaves.includes(top.children[0]) ? "The classes" : "The broadest groups", null, entries(top.children)),
  ];
}

const doubtfulCard = (term) => h("div.doubtful", h("p.caption", "in ", classLink(term.node)), termCard(term));
