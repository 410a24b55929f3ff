// The edits so far, the file that holds them, and the edits that start from no card.

function editsView() {
  function download() {
    const href = URL.createObjectURL(new Blob(["\ufeff", editsFile()], { type: "text/csv" }));
    h("a", { href, download: "edits.csv" }).click();
  }
  function line(row) {
    const [action, id, name, value] = row;
    const undo = () =>
      setEdits(
        edits.filter((other) => other !== row),
        "Undone.",
      );
    const attribute = attributes.has(id) ? h("a", { href: attributeAddress({ id }) }, `#${id}`) : id;
    const parts = [attribute, name && classLink(nodeNamed(name.toWellFormed())), value].filter(Boolean);
    return h("li", h("span", h("b", action), " ", joined(parts, " · ")), button("Undo", undo, ".plain"));
  }
  const classField = () => field("Class", classSelect(leaves[0], { name: "node" }));
  const schemes = ["bottom", "top", "random"].map((scheme) => h("option", scheme));
  return [
    h("h1", "Edits"),
    h(
      "p.lead",
      "Correct the model without training it again. Every attribute has an Edit button; what you choose collects here.",
    ),
    edits.length > 0
      ? h(
          "div.panel",
          h("ul.edits", edits.map(line)),
          button("Download edits.csv", download, ".primary"),
          h("p.note", "Then apply it. This writes a new run and leaves this one as it is."),
          h("pre", "hcn edit --workdir=RUN --edits=edits.csv --output=NEW_RUN"),
        )
      : h("p.panel.note", "No edits yet."),
    section(
      "Add a missing attribute",
      "Its examples are a table of images that do and do not show it, beside edits.csv.",
      form(
        "Add",
        ({ name, node, examples }) => addEdit("add", name, nodes[node].name, examples),
        field("Name", textInput("name", { placeholder: "red cross" })),
        classField(),
        field("Examples", textInput("examples", { placeholder: "examples.csv" })),
      ),
    ),
    isPaperHead &&
      section(
        "Remove many at once",
        "The paper's schemes: a class's least useful attributes, its most useful, or random ones.",
        form(
          "Remove",
          ({ scheme, node, count }) => addEdit(`remove ${scheme}`, "", nodes[node].name, count),
          field("Which", h("select", { name: "scheme" }, schemes)),
          classField(),
          field("How many", h("input", { name: "count", type: "number", min: 1, max: attributes.size, required: "" })),
        ),
      ),
  ];
}
