// The pieces that views share: an attribute as a card, and a class as an equation.

const attributeAddress = (attribute) => address({ attribute: attribute.id });

const attributeLabel = (attribute) => [
  titleOf(attribute),
  nameOf(attribute)?.[1] && h("abbr", { title: "A model-labelled name, which no person has checked" }, "*"),
  nameCounts.get(nameOf(attribute)?.[0]) > 1 && [" ", h("small.number", `#${attribute.id}`)],
];

function attributeLink(attribute, node) {
  const style = isRemoved(attribute, node) ? "a.attribute.removed" : "a.attribute";
  return h(style, { href: attributeAddress(attribute) }, attributeLabel(attribute));
}

/** An attribute's nine patches over its name, with any more lines below. */
const attributeCard = (attribute, node, ...lines) =>
  h(
    isRemoved(attribute, node) ? "div.card.removed" : "div.card",
    h("a", { href: attributeAddress(attribute) }, mosaic(attribute), h("span.name", attributeLabel(attribute))),
    lines,
  );

function classCard(node, ...lines) {
  const name = h("span.name", wrappable(node.title));
  return h("div.card", h("a", { href: address({ class: node.name }) }, portrait(node), name), lines);
}

const weightLine = (weight, most) => h("div.weight", { title: "Weight" }, bar(weight / most), number(weight));

/** How a term's attribute looks on the images of the class that cites it. */
const onClass = ({ attribute, node, patches }, caption) =>
  hasImages &&
  patches.length > 0 && [
    h("span.caption", caption),
    h("div.strip", tiles(`Attribute ${attribute.id} on ${node.title}`, boxed(patches), 3, 1, 112)),
  ];

/** One of a node's criteria: the attribute, its weight, and how it looks on that node's images. */
function termCard(term) {
  const { attribute, node, weight, presence } = term;
  const mark = presence != null && `presence ${presence.toFixed(2)}`;
  const title = "How well the attribute tells this class from the rest: 1 always, 0.5 no better than chance";
  return attributeCard(
    attribute,
    node,
    weightLine(weight, node.terms[0].weight),
    onClass(term, "on this class"),
    h("div.foot", h(isDoubtful(term) ? "span.doubt" : "span", { title }, mark), editButton(attribute, node)),
  );
}

/** child = parent + attributes, in pictures. */
function equation(node) {
  const operand = (sign, card) => h("div.operand", { "data-sign": sign }, card);
  return h(
    "div.panel",
    h(
      "div.equation",
      { "--count": 1 + node.parents.length + node.terms.length },
      operand("", classCard(node)),
      node.parents.map((parent, at) => operand(at ? "&" : "=", classCard(parent))),
      node.terms.map((term, at) => operand(at || node.parents.length ? "+" : "=", termCard(term))),
    ),
  );
}

/** The right-hand side of the same, in words. */
function definition(node) {
  const parents = node.parents.length ? [joined(node.parents.map(classLink), " & ")] : [];
  const parts = [...parents, ...node.terms.map(({ attribute }) => attributeLink(attribute, node))];
  return parts.length ? [" = ", joined(parts, " + ")] : [];
}

/** A class in one line of a list: its picture, its definition in words, and its attributes' patches. */
function entry(node) {
  const thumbnail = ({ attribute }) =>
    h("a", { href: attributeAddress(attribute), title: titleOf(attribute), tabindex: -1 }, mosaic(attribute));
  return h(
    "li.entry",
    hasImages && h("a.thumbnail", { href: address({ class: node.name }), tabindex: -1 }, portrait(node, 1)),
    h("p", h("b", classLink(node)), definition(node)),
    hasImages && h("div.thumbnails", node.terms.map(thumbnail)),
  );
}

const entries = (list) => paged("ul.panel.entries", list, entry, 24);

const namesNote = () =>
  data.attributes.some((attribute) => nameOf(attribute)?.[1]) &&
  h("p.note.footnote", "* A model-labelled name: a model proposed it, and no person has checked it.");

const paperHeadNote = () =>
  isPaperHead &&
  h(
    "p.notice",
    "This model has the paper's head, whose criteria describe a class but do not decide it. ",
    "A definition shows the five largest entries of a dense row; predictions use separate weights.",
  );
