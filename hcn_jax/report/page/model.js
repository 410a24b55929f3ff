// The model, as hcn_jax/report/content.py describes it, with indices turned into references.

const data = JSON.parse($("#data").textContent);
const isPaperHead = data.head === "paper";
const { nodes } = data;
const attributes = new Map(data.attributes.map((one) => [one.id, Object.assign(one, { citedBy: [] })]));

const nameCounts = new Map();
for (const { name } of data.attributes) if (name) nameCounts.set(name[0], (nameCounts.get(name[0]) ?? 0) + 1);

nodes.forEach((node, id) => {
  Object.assign(node, { id, children: [], parents: node.parents.map((parent) => nodes[parent]) });
  node.depth = Math.max(-1, ...node.parents.map((parent) => parent.depth)) + 1;
  node.ancestors = [...new Set(node.parents.flatMap((parent) => [...parent.ancestors, parent]))];
  node.ancestors.sort((a, b) => a.depth - b.depth);
  for (const parent of node.parents) parent.children.push(node);
  for (const term of node.terms) {
    Object.assign(term, { node, attribute: attributes.get(term.attribute) });
    term.attribute.citedBy.push(term);
  }
});

const root = nodes[0];
const leaves = nodes.filter((node) => !node.children.length);
const collator = new Intl.Collator("en", { numeric: true });
const byTitle = (a, b) => collator.compare(a.title, b.title);
for (const node of nodes) node.children.sort(byTitle);

const nodeNamed = Map.prototype.get.bind(new Map(nodes.map((node) => [node.name.toWellFormed(), node])));
const isUnder = (node, above) => node === above || node.ancestors.includes(above);
const address = (parameters) => `#${new URLSearchParams(parameters)}`;
const classLink = (node) => h("a", { href: address({ class: node.name }) }, wrappable(node.title));
const compareAddress = (one, other) => address({ compare: one.name, with: other.name });

/** The longest chain of nodes from the root to this one. */
function lineage(node) {
  const parent = node.parents.find(({ depth }) => depth === node.depth - 1);
  return parent ? [...lineage(parent), node] : [node];
}

/** Up to four typical images of a class; a group takes them from its children in turn. */
function photosOf(node) {
  if (!node.typical) {
    const lists = [node.photos, ...node.children.map(photosOf)];
    node.typical = [...new Set([0, 1, 2, 3].flatMap((turn) => lists.flatMap((rows) => rows[turn] ?? [])))].slice(0, 4);
  }
  return node.typical;
}

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at); // Much faster than Uint8Array.from.
  return bytes;
}

const rounding = () => `rounded to steps of ${data.weights.step.toPrecision(2)}`;
let denseWeights;

/** What a node's score multiplies each attribute by, as a map from the attribute. */
async function weightsOf(node) {
  const weights = new Map();
  if (isPaperHead) {
    const { packed, step, columns } = data.weights;
    denseWeights ??= new Response(
      new Blob([bytesOf(packed)]).stream().pipeThrough(new DecompressionStream("deflate")),
    ).arrayBuffer();
    const row = new Int8Array(await denseWeights, node.id * columns, columns);
    for (const attribute of data.attributes) weights.set(attribute, row[attribute.id] * step);
  } else {
    for (const { attribute, weight } of [...node.ancestors, node].flatMap(({ terms }) => terms)) {
      weights.set(attribute, (weights.get(attribute) ?? 0) + weight);
    }
  }
  return weights;
}

/** The positive entries among [attribute, weight] pairs, as terms, largest first. */
const largest = (entries) =>
  [...entries]
    .filter(([, weight]) => weight > 0)
    .sort((a, b) => b[1] - a[1])
    .map(([attribute, weight]) => ({ attribute, weight }));

/** Whether an attribute hardly tells the images of the class that cites it from the rest. */
const isDoubtful = ({ presence, node }) => presence != null && presence < 0.7 && node.images >= 5;
