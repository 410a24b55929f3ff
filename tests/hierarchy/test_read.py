import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hcn_jax.errors import InputError
from hcn_jax.hierarchy import read_hierarchy

EDGES = {("cat", "animal"), ("dog", "animal"), ("owl", "animal"), ("lion", "cat"), ("tiger", "cat"), ("wolf", "dog")}
FORMS = {
    "links.csv": "child,parent\nlion,cat\ntiger,cat\nwolf,dog\ncat,animal\ndog,animal\nowl,animal",
    "saved.csv": "\ufeffMy zoo;;\r\n\r\nParent;Notes;Child\r\ncat;;lion\r\n CAT ;big;tiger\r\ndog;;wolf\r\n"
    "animal;;cat\r\nanimal;;dog\r\nanimal;;owl\r\nNULL;;animal\r\n;;",
    "bare.txt": "animal\tcat\nanimal\tdog\nanimal\towl\ncat\tlion\ncat\ttiger\ndog\twolf",
    "ids.csv": "id,name,parent_id\n1,animal,0\n2,cat,1\n3,dog,1\n4,owl,1\n5,lion,2\n6,tiger,2\n7,wolf,3",
    "ranks.csv": "kingdom,family,species\nanimal,cat,lion\nanimal,cat,tiger\nanimal,dog,wolf\nanimal,NA,owl",
    "upward.csv": "species,n,family,kingdom\nlion,4,cat,animal\ntiger,4,cat,animal\nwolf,4,dog,animal\nowl,2,,animal",
    "german.csv": "Reich;Familie;Art\nanimal;owl;owl\nanimal;cat;lion\nanimal;cat;tiger\nanimal;dog;wolf",
    "ragged.csv": "animal,owl\nanimal,cat,lion\nanimal,cat,tiger\nanimal,dog,wolf",
    "merged.csv": "level 1,level 2,level 3\nanimal,cat,lion\n,,tiger\n,dog,wolf\n,owl,",
    "stairs.csv": "animal,,\n,cat,\n,,lion\n,,tiger\n,dog,\n,,wolf\n,owl,",
    "outline.txt": "# my zoo\nanimal\n  cat\n    lion\n    tiger\n\n  dog\n    wolf\n  owl",
    "tabs.tsv": "animal\n\tcat\n\t\tlion\n\t\ttiger\n\tdog\n\t\twolf\n\towl",
    "dashes.txt": "animal\n-- cat\n---- lion\n---- tiger\n-- dog\n---- wolf\n-- owl",
    "drawn.txt": "animal/\n├── cat\n│   ├── lion\n│   └── tiger\n├── dog\n│   └── wolf\n└── owl",
    "notes.md": "# animal\n- owl\n## cat\n* lion\n* tiger\n## dog\n1. wolf",
    "paths.txt": "animal > cat > lion\nanimal > cat > tiger\nanimal > dog > wolf\nanimal > owl",
    "nested.json": '{"animal": {"cat": ["lion"], "dog": {"wolf": null}, "owl": {}, "cat": ["tiger"]}}',
    "d3.json": '{"name": "animal", "children": [{"name": "cat", "children": [{"name": "lion", "size": 3}, "tiger"]},'
    '{"name": "dog", "children": [{"name": "wolf", "children": []}]}, {"name": "owl"}]}',
    "children.json": '{"animal": ["cat", "dog", "owl"], "cat": ["lion", "tiger"], "dog": ["wolf"]}',
    "parents.json": json.dumps({"animal": None, **dict(sorted(EDGES))}),
    "records.json": json.dumps([{"parent": parent, "child": child} for child, parent in sorted(EDGES)]),
    "pairs.json": json.dumps(sorted(EDGES)),
    "nested.yaml": "animal:\n  - cat: [lion, tiger]\n  - dog: wolf\n  - owl: ~",
    "tree.nwk": "[&R] (('lion':0.1,\n tiger:1e-2[&&NHX:S=x])cat:2,(wolf)dog,owl)animal;\n",
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taxonomies")

    def read(name, text, classes=()):
        (folder / name).write_bytes(text.encode())
        return read_hierarchy(folder / name, classes)

    return read


@pytest.mark.parametrize("name", FORMS)
def test_every_format_gives_the_same_hierarchy(read, name):
    hierarchy = read(name, FORMS[name])
    assert set(hierarchy.edges) == EDGES
    assert hierarchy == read("links.csv", FORMS["links.csv"])


@pytest.mark.parametrize(
    ("name", "text", "edges"),
    [
        ("a.csv", "child,parent\ncat,pet\ncat,felid", "cat<pet cat<felid pet<all felid<all"),
        ("a.csv", "name,parents\ncat,pet; felid", "cat<pet cat<felid pet<all felid<all"),
        ("a.csv", "group,class\nx,other\ny,other", "x/other<x y/other<y x<all y<all"),
        ("a.csv", "group,class\nfox,fox\nfox,kit", "fox/fox<fox kit<fox"),
        ("a.csv", "lion,cat\nwolf,dog\nlynx,cat", "lion<cat lynx<cat wolf<dog cat<all dog<all"),
        ("a.csv", "class,family\nlion,cat\nlynx,cat", "lion<cat lynx<cat"),
        ("a.csv", "family,class\nFelidae,Mammalia\nCanidae,Mammalia", "Felidae<Mammalia Canidae<Mammalia"),
        ("a.csv", "label\ncat\ndog", "cat<all dog<all"),
        ("a.csv", "child,parent\ntop,top\nall,top", "all<top"),
        ("a.yaml", "no: [007, 1.0, yes]", "007<no 1.0<no yes<no"),
        ("a.yaml", "a: &both [x]\nb: *both", "a/x<a b/x<b a<all b<all"),
        ("a.txt", "<b>\n  =1+1\n  ../x\n  -1\n  猫", "=1+1<<b> ../x<<b> -1<<b> 猫<<b>"),
    ],
)
def test_awkward_shapes_and_names(read, name, text, edges):
    assert set(read(name, text).edges) == {tuple(edge.split("<", 1)) for edge in edges.split()}


def test_the_datasets_classes_choose_among_synonyms(read):
    text = "family,species,English\nFelidae,leo,lion\nFelidae,tigris,tiger"
    assert read("a.csv", text).names == ("Felidae", "leo", "tigris")
    assert read("a.csv", text, ["Lion", "Tiger"]).names == ("Felidae", "lion", "tiger")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "child,parent\na,b\nb,c\nc,A", "cycle: .*'b'"),
        ("a.csv", "child,parent\na,a\na,b", "cycle: 'a' > 'a'"),
        ("a.csv", "child,parent\na,b\n,b", "line 3: the child's name is missing"),
        ("a.txt", "a\n    b\n  c", "Line 3 .* lines up with no line"),
        ("a.txt", "", "empty"),
        ("a.json", '{"a": ["b",]}', "not valid JSON"),
        ("a.yaml", "a: &loop [*loop]", "inside its own definition"),
        ("a.nwk", "((a,b),c", "bracket"),
        ("a.nwk", "(a,,b);", "Every leaf needs a name"),
        ("a.json", "[" * 100_000, "200 levels"),
        ("a.yaml", "[" * 100_000, "(200 levels|nesting depth)"),
        ("a.nwk", "(" * 100_000, "200 levels"),
        ("a.csv", "child,parent\n" + "\n".join(f"n{n},n{n + 1}" for n in range(300)), "200 levels"),
        ("a.txt", "a\n" * 250_001, "250,000 lines"),
        ("a.json", "[" + "0," * 1_000_001, "entries"),
        ("a.nwk", f"({'a' * 1001},b);", "1,000 characters"),
        ("a.txt", "\n".join(map(str, range(100_001))), "100,000 nodes"),
        ("a.yaml", "0: &n0 [x]\n" + "\n".join(f"{n + 1}: &n{n + 1} [*n{n}, *n{n}]" for n in range(60)), "entries"),
        ("a.yaml", "0: &n0 [x]\n" + "\n".join(f"{n + 1}: &n{n + 1} [*n{n}]" for n in range(1200)), "200 levels"),
    ],
    ids=lambda value: value[:20],
)
def test_faults_and_excess_are_named_in_one_line(read, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}") as caught:
        read(name, text)
    assert "\n" not in str(caught.value)


@settings(max_examples=16 * settings().max_examples)
@given(
    st.sampled_from(sorted(FORMS)),
    st.lists(
        st.tuples(st.integers(0, 200), st.integers(0, 30), st.text(" \t\n,;:()[]{}\"'&*#/-_\\\0aé", max_size=4)),
        max_size=4,
    ),
)
def test_a_damaged_file_gives_a_sound_hierarchy_or_a_message(read, name, edits):
    text = FORMS[name]
    for start, length, insertion in edits:
        start %= len(text) + 1
        text = text[:start] + insertion + text[start + length :]
    try:
        hierarchy = read(name, text)
    except InputError as error:
        assert name in str(error)
    else:
        assert all(hierarchy.names) and len(set(hierarchy.names)) == hierarchy.num_nodes
        assert all(ancestors[0] == 0 for ancestors in hierarchy.ancestors)


@given(st.lists(st.integers(0, 99), min_size=1, max_size=25))
def test_any_tree_survives_being_written_in_each_format(read, choices):
    parent = {node: choice % node for node, choice in enumerate(choices, 1)}

    def below(node):
        return [child for child in parent if parent[child] == node]

    def outline(node, depth):
        return "  " * depth + f"n{node}\n" + "".join(outline(child, depth + 1) for child in below(node))

    def newick(node):
        return f"({','.join(map(newick, below(node)))})n{node}" if below(node) else f"n{node}"

    def nested(node):
        return {f"n{child}": nested(child) for child in below(node)}

    def lineage(node):
        return [*lineage(parent[node]), f"n{node}"] if node else ["n0"]

    rows = [",".join(lineage(node)) for node in parent if not below(node)]
    header = ",".join(f"level {n}" for n in range(1 + max(row.count(",") for row in rows)))
    texts = {"a.txt": outline(0, 0), "a.nwk": newick(0) + ";", "a.csv": "\n".join([header, *rows])}
    texts["a.json"] = texts["a.yaml"] = json.dumps({"n0": nested(0)})
    for name, text in texts.items():
        assert set(read(name, text).edges) == {(f"n{child}", f"n{above}") for child, above in parent.items()}, name


def test_the_command_prints_sorted_links_as_plain_text_without_jax(tmp_path):
    (tmp_path / "a.txt").write_text("cat\n tiger\n lion\x1b[2J")
    command = [sys.executable, "-X", "importtime", "-m", "experiments.hierarchy", tmp_path / "a.txt"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout == "lion\\x1b[2J\tcat\ntiger\tcat\n"
    assert "3 nodes under 'cat'" in result.stderr
    assert " jax\n" not in result.stderr
