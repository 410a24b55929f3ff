// The reader's edits, as the rows [action, attribute, class, value] of the file that `hcn edit` applies.

// A run in which only names have changed keeps its id, so renames that it has received are dropped here.
const isApplied = ([action, id, , name]) => action === "rename" && `${attributes.get(id).name}` === `${name},false`;
let edits = (remembered(data.id) ?? []).filter((row) => !isApplied(row));

function setEdits(rows, message) {
  edits = rows;
  remembered(data.id, edits);
  $("#toast").replaceChildren(h("span", message));
  showView({ inPlace: true });
}

function addEdit(...row) {
  const replaces = (old) => old.every((cell, at) => cell === row[at] || (at === 3 && row[0] !== "add"));
  setEdits([...edits.filter((old) => !replaces(old)), row], "Added to your edits.");
}

/** The name, whether it is model-labelled, or nothing; a rename that is not yet applied counts. */
function nameOf(attribute) {
  const rename = edits.find(([action, id]) => action === "rename" && id === attribute.id);
  return rename ? [rename[3], false] : attribute.name;
}

const titleOf = (attribute) => nameOf(attribute)?.[0] ?? `#${attribute.id}`;

const isRemoved = (attribute, node) =>
  edits.some(
    ([action, id, name]) =>
      id === attribute.id &&
      (action === "remove everywhere" ||
        (action === "remove" && name === node?.name) ||
        (action === "remove subtree" && node && isUnder(node, nodeNamed(name.toWellFormed())))),
  );

function editsFile() {
  function cell(value) {
    const inert = `${value}`.replace(/^(?=\s*[=+\-@])/, "'"); // A spreadsheet would run it as a formula.
    return /[",;|\t\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
  }
  return [["action", "attribute", "class", "value"], ...edits].map((row) => `${row.map(cell)}\r\n`).join("");
}

const field = (label, input) => h("label.field", h("span", label), input);
const textInput = (name, more) => h("input", { name, required: "", pattern: ".*\\S.*", autocomplete: "off", ...more });

/** A form that hands its fields' values to `submit`. */
function form(action, submit, ...fields) {
  function onsubmit(event) {
    event.preventDefault();
    submit(Object.fromEntries([...new FormData(event.target)].map(([name, value]) => [name, value.trim()])));
  }
  return h("form", { onsubmit }, fields, h("button", action));
}

/** A button that offers every edit of an attribute, as seen from `node` if there is one. */
function editButton(attribute, node) {
  function open() {
    const dialog = $("dialog");
    const remove = (text, action, name = "") => button(text, () => addEdit(action, attribute.id, name, ""));
    const rename = ({ name }) => addEdit("rename", attribute.id, "", name);
    dialog.replaceChildren(
      h(
        "div.editor",
        h("h2", { id: "dialog-title" }, `Edit attribute ${attribute.id}`),
        mosaic(attribute),
        h(
          "div.choices",
          form("Rename", rename, field("Name", textInput("name", { value: nameOf(attribute)?.[0] }))),
          node && remove(`Remove from ${node.title}`, "remove", node.name),
          node?.children.length > 0 && remove(`Remove from ${node.title} and all below`, "remove subtree", node.name),
          remove("Remove everywhere", "remove everywhere"),
          button("Cancel", () => dialog.close(), ".plain"),
        ),
      ),
    );
    dialog.showModal();
  }
  return h("button.plain.edit", { type: "button", onclick: open, "aria-label": `Edit ${titleOf(attribute)}` }, "Edit");
}
