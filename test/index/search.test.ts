import { expect, test } from "vitest";
import { indexed } from "./harness.ts";

const SHOP = {
  "shop/http.py": 'def parseHTTPHeaders(raw):\n    raise ValueError("a header line must hold one colon")\n',
  "shop/server.py":
    "from shop.http import parseHTTPHeaders\ndef serve(raw):\n    parseHTTPHeaders(raw)\n    parseHTTPHeaders(raw)\n",
  "shop/money.py": "def round_half(amount):\n    return amount\n\ndef convert(amount):\n    return amount\n",
  "tests/test_http.py":
    "def test_headers():\n    # parse http headers, parse http headers\n    parseHTTPHeaders('')\n",
  "docs/guide.md": "# Deploying\n\nRotate the certificates every quarter.\n",
  "web/cart.js": "export function addItem() {}\n\nexport function dropItem() {}\n",
  "web/page.js": "export function render() {}\n",
};

test("a name finds its definition before its uses", async () => {
  const [first] = await indexed(SHOP).search("parseHTTPHeaders");
  expect(first).toMatchObject({ path: "shop/http.py", line: 1, endLine: 2, symbol: "parseHTTPHeaders" });
});

test("plain words find split names, source before tests, and other text too", async () => {
  const { paths } = indexed(SHOP);
  const found = await paths("parsing header");
  expect(found[0]).toBe("shop/http.py");
  expect(found).toContain("tests/test_http.py");
  expect(await paths("certificate rotation")).toEqual(["docs/guide.md"]);
  expect(await paths("zeppelin")).toEqual([]);
});

test.each([
  [
    "Python",
    'Traceback (most recent call last):\n  File "C:\\app\\shop\\server.py", line 3, in serve\n  File "/venv/site-packages/shop/money.py", line 90, in convert\n  File "/usr/lib/python3/http.py", line 7, in get\nKeyError',
    { path: "shop/money.py", symbol: "convert" },
  ],
  [
    "JavaScript",
    "TypeError: nope\n    at dropItem (/srv/web/cart.js:3:9)\n    at render (/srv/web/page.js:1:1)",
    { path: "web/cart.js", symbol: "dropItem" },
  ],
])("a %s stack trace from another machine leads to its deepest own frame", async (_, trace, place) => {
  expect((await indexed(SHOP).search(`It crashes\n\n${trace}`))[0]).toMatchObject(place);
});

test("a report that quotes a message finds where it is raised, and gives one place in each file", async () => {
  const hits = await indexed(SHOP).search(
    "Requests fail\n\nIt says: a header line must hold one colon, for any amount.",
  );
  expect(hits[0].path).toBe("shop/http.py");
  expect(new Set(hits.map(({ path }) => path)).size).toBe(hits.length);
});

test("the graph brings in a file that shares no word with the query", async () => {
  const { paths } = indexed({
    "invoice.py": "from z import q\ndef print_invoice():\n    q()\n",
    "z.py": "def q(): pass\n",
    "y.py": "def p(): pass\n",
  });
  expect(await paths("printed invoice")).toEqual(["invoice.py", "z.py"]);
});

test("any text is a query", async () => {
  const { paths } = indexed({ ...SHOP, "i18n.py": "def größe():\n    return '価格'\n" });
  for (const query of ['"', "* OR NEAR(", "a:b ^c", "'); DROP TABLE contents; --", "\0", "x".repeat(150_000)])
    await expect(paths(query)).resolves.toBeInstanceOf(Array);
  expect(await paths("größe")).toEqual(["i18n.py"]);
  expect(await paths("価格")).toEqual(["i18n.py"]);
});

test("a tree ranks the same whatever else the index has seen", async () => {
  const { search, commit, write } = indexed(SHOP);
  const at = commit();
  const before = await search("header amount", { at });
  write({ "more.py": "header = 1\n".repeat(50), "shop/money.py": "amount = 0\n" });
  expect(await search("header amount")).not.toEqual(before);
  expect(await search("header amount", { at })).toEqual(before);
});

test("the map holds the most used definitions within its room, and survives an edit to a body", async () => {
  const users = [1, 2, 3].map((n) => [
    `use${n}.py`,
    `from core import engine\ndef use${n}():\n    engine()\n`,
  ]);
  const { ask, commit, write } = indexed({
    "core.py": "def spare(): pass\ndef engine(fuel):\n    pass\n",
    "tests/test_core.py": "def test_engine(): pass\n",
    ...Object.fromEntries(users),
  });
  const at = commit();
  expect(await ask("map", { at, room: 30 })).toBe("core.py\n  def engine(fuel)");
  const whole = await ask("map", { at, room: 5000 });
  expect(whole).toContain("def use3()");
  expect(whole).not.toContain("test_engine");
  write({ "core.py": "\n\ndef spare(): pass\ndef engine(fuel):\n    return 1\n" });
  expect(await ask("map", { at: commit(), room: 5000 })).toBe(whole);
});

test("the map prefers a base class, wherever it stands, to names that other things share", async () => {
  const subclasses = ["List", "Dict", "Set", "Range", "Tuple", "Float", ...Array(40).keys()].map(
    (name, at) => `class ${at < 6 ? name : `Kind${name}`}(Field): pass\n`,
  );
  const use =
    "import typing\nfrom fields import Kind39\nfield = [list(), dict(), set(), range(), tuple(), float()]\n";
  const { ask, commit } = indexed({
    "fields.py": `class Field: pass\n${subclasses.join("")}`,
    ...Object.fromEntries([1, 2].map((n) => [`use${n}.py`, `${use}Kind39(typing.List(${n}))\n`])),
  });
  expect(await ask("map", { at: commit(), room: 50 })).toBe(
    "fields.py\n  class Field\n  class Kind39(Field)",
  );
});

test("a commit with much to index is not near until it has been indexed", async () => {
  const files = Array.from({ length: 900 }, (_, n) => [`m${n}.py`, `def f${n}(): pass\n`]);
  const { ask, commit, search } = indexed(Object.fromEntries(files));
  const at = commit();
  expect(await ask("isNear", { at })).toBe(false);
  for (const n of [0, 451, 899]) expect((await search(`f${n}`, { at }))[0].path).toBe(`m${n}.py`);
  expect(await ask("isNear", { at })).toBe(true);
});

test("a crate's unit tests and benchmarks come after its source", async () => {
  const text = "fn needle() {}\n";
  const { paths } = indexed({ "benches/a.rs": text, "src/tests.rs": text, "src/z.rs": text });
  expect((await paths("needle"))[0]).toBe("src/z.rs");
});

test("a report's prose counts for more than its example code", async () => {
  const { paths } = indexed({
    "export.py": "def write(rows):\n    # quote each cell of the spreadsheet\n    pass\n",
    "setup_db.py": "def a():\n    connect, cursor, host, port, user, password, pool, timeout, commit\n",
  });
  const report = `Broken output

Whenever a customer name holds a comma, that cell of the spreadsheet lacks its quote marks.
\`\`\`
${"connect cursor; host port; user password; pool timeout; commit\n".repeat(3)}\`\`\``;
  expect(await paths(report)).toEqual(["export.py", "setup_db.py"]);
});

test("words side by side, and code that branches, decide between files with the same words", async () => {
  const { paths } = indexed({
    "a.py": "# limit gate rate\n",
    "b.py": "# gate rate limit\n",
    "c.py": "x = tariff\n",
    "d.py": "if tariff: x\n",
  });
  expect(await paths("the daily rate limit is off")).toEqual(["b.py", "a.py"]);
  expect(await paths("wrong tariff")).toEqual(["d.py", "c.py"]);
});
