// How well the model does, how good its criteria are, and how training went.

const fraction = (value) => value.toFixed(2);

/** The key in metrics.json, its title, its format, and what it means. */
const ACCURACY = [
  ["top1", "Top-1 accuracy", percent, "The first answer is right."],
  ["top5", "Top-5 accuracy", percent, "One of the first five is."],
  ["hierarchical_f1", "Hierarchical F1", fraction, "How far the predicted path overlaps the true one."],
  ["mistake_severity", "Mistake severity", fraction, "Levels up to a mistake's common ancestor; 1 is a sibling."],
];
const QUALITY = [
  ["criteria_top1", "From the criteria alone", percent, "Accuracy when only the definitions on this page decide."],
  [
    "presence_leaves",
    "Presence in classes",
    fraction,
    "How well a class's attributes pick out its images; 0.5 is chance.",
  ],
  ["presence_inner", "Presence in groups", fraction, "The same for the groups above the classes."],
  ["part_purity", "Part purity", fraction, "How often an attribute peaks on one and the same annotated part."],
  ["sharing", "Sharing", percent, "Attributes that serve a group or several branches, not one class."],
  ["coverage", "Coverage", percent, "Classes with a sibling that add an attribute of their own."],
  ["duplicates", "Duplicate pairs", (pairs) => `${pairs.length}`, "Attributes that fire together, in the same place."],
  ["random_top1", "Control: accuracy", percent, "With the attributes swapped at random."],
  ["random_presence", "Control: presence", fraction, "With the attributes swapped at random."],
];

function measures(table) {
  const known = table.filter(([key]) => data.metrics[key] != null);
  const tile = ([key, title, format, meaning]) =>
    h("div.panel.measure", h("span", title), h("b", format(data.metrics[key])), h("p.note", meaning));
  return known.length > 0 && h("div.measures", known.map(tile));
}

function levelRows() {
  const levels = data.metrics.level_accuracy ?? [];
  const choices = (depth) =>
    nodes.filter((node) => node.depth === depth || (node.depth < depth && !node.children.length));
  return levels.map((value, at) => [
    [`Level ${at + 1} `, h("small", counted(choices(at + 1).length, "choice"))],
    value,
    percent(value),
  ]);
}

function stageCurves({ stage, records }) {
  const keys = new Set(["loss", ...records.flatMap(Object.keys).filter((key) => key !== "step")]);
  const charts = [...keys].flatMap((key) => {
    const points = records.filter((record) => record[key] != null).map((record) => [record.step, record[key]]);
    return points.length ? curve(key.replaceAll("_", " "), points) : [];
  });
  return [data.history.length > 1 && h("h3.stage", `Stage: ${stage}`), h("div.curves", charts)];
}

function accuracyView() {
  const recall = ({ right, images }) => right / images;
  const hardest = leaves.filter(({ images }) => images).sort((a, b) => recall(a) - recall(b));
  const confusions = data.confusions.map(([label, answer, count]) => {
    const text = wrappable(`${nodes[label].title} → ${nodes[answer].title}`);
    return [
      h("a", { href: compareAddress(nodes[label], nodes[answer]) }, text),
      count / data.confusions[0][2],
      `${count}×`,
    ];
  });
  const list = (title, note, rows) => rows.length > 0 && section(title, note, h("div.panel", bars(rows)));
  const quality = measures(QUALITY);
  return [
    h("h1", "Accuracy"),
    h("p.lead", "Measured on images that the model was not trained on."),
    measures(ACCURACY),
    list("Level by level", "How often the answer lies in the right group, from the broadest down.", levelRows()),
    h(
      "div.columns",
      list(
        "The hardest classes",
        "How many of each class's images are recognised.",
        hardest.map((node) => [classLink(node), recall(node), `${node.right}/${node.images}`]),
      ),
      list("The commonest confusions", "The true class, then the answer. Follow one to compare them.", confusions),
    ),
    quality && section("Do the criteria mean something?", null, quality),
    data.history.length > 0 && section("Training", null, data.history.map(stageCurves)),
  ];
}
