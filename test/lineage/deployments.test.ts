import { describe, expect, test } from "vitest";
import { fileFor, locationsIn } from "../../src/engine/features/lineage/deploy/frames.ts";
import { LogReader } from "../../src/engine/features/lineage/deploy/log-reader.ts";
import { writeFiles } from "../support/world.ts";
import { createShop, squash } from "./shop.ts";

/** In pieces of three bytes, through the middle of lines and characters. */
async function read(text) {
  const bytes = Buffer.from(text);
  const pieces = Array.from({ length: Math.ceil(bytes.length / 3) }, (_, i) =>
    bytes.subarray(3 * i, 3 * i + 3),
  );
  const reader = new LogReader();
  const records = [];
  for await (const some of reader.read(pieces)) records.push(...some);
  return { records, bad: reader.bad.first };
}

const attributes = (values) =>
  Object.entries(values).map(([key, stringValue]) => ({ key, value: { stringValue } }));
const otlp = (version, ...logRecords) => ({
  resourceLogs: [
    {
      resource: { attributes: attributes({ "service.name": "shop", "service.version": version }) },
      scopeLogs: [{ logRecords }],
    },
  ],
});
const crash = {
  timeUnixNano: "1767225600000000000",
  severityNumber: 17,
  body: { stringValue: "No coupon" },
  attributes: attributes({ "exception.stacktrace": "TypeError\n    at discount (/app/coupon.js:2:22)" }),
};

describe("a log", () => {
  const at = "2026-01-01T00:00:00.000Z";
  const lines = '{"ts":1767225600,"level":"WARNING","msg":"né"}\n\n{"msg":"twice"}\n{"msg":"twice"}\n';

  test.each([
    ["a BOM and CRLF", `\ufeff${lines.replaceAll("\n", "\r\n")}`],
    ["UTF-16", Buffer.from(`\ufeff${lines}`, "utf16le")],
    ["big-endian UTF-16", Buffer.from(`\ufeff${lines}`, "utf16le").swap16()],
    ["no last line end", lines.trimEnd()],
  ])("reads the same with %s", async (_name, text) => {
    const plain = await read(lines);
    expect(plain.records).toMatchObject([{ at, level: "warn", message: "né" }, { level: "info" }, {}]);
    expect(new Set(plain.records.map(({ id }) => id)).size).toBe(3);
    expect(await read(text)).toEqual(plain);
  });

  test.each([0, 2])("is read as OTLP with an indent of %i", async (indent) => {
    expect(await read(JSON.stringify(otlp("1.4", crash, { attributes: 3 }), null, indent))).toMatchObject({
      records: [
        { at, level: "error", service: "shop", version: "1.4", stack: expect.stringContaining("coupon.js") },
      ],
      bad: [{ line: 1, problem: "a log record has a wrong attributes" }],
    });
  });

  test("knows an entry with no time by what came before it", async () => {
    const ids = async (...entries) =>
      (await read(entries.map((entry) => JSON.stringify(entry)).join("\n"))).records.map(({ id }) => id);
    const [oops, monday, tuesday] = [{ msg: "oops" }, { msg: "pid 1" }, { msg: "pid 2" }];
    const first = await ids(monday, oops, oops);
    expect((await ids(monday, oops, oops, oops)).slice(0, 3)).toEqual(first);
    expect(new Set([...first, ...(await ids(tuesday, oops, oops))]).size).toBe(6);
    const timed = { msg: "tick", time: at };
    expect((await ids(monday, oops, timed, oops)).slice(2)).toEqual(await ids(timed, oops));
  });

  test("tells identical entries apart however long it is", async () => {
    const twins = Array.from({ length: 200_002 }, (_, n) => `{"ts":1,"msg":"${n}"}\n`);
    const ids = new Set();
    for await (const records of new LogReader().read([Buffer.from(twins.join("") + twins[200_000])]))
      for (const { id } of records) ids.add(id);
    expect(ids.size).toBe(200_003);
  });

  test("keeps what is good around bad lines, and names those", async () => {
    const text = [
      '{"msg":"a"}',
      "panic!",
      "{",
      '{"msg":"b"}',
      "42",
      '{"msg":"c","time":"soon"}',
      '{"a":1}',
      '{"msg":"d"}',
      '{"msg":"cut',
    ];
    const { records, bad } = await read(text.join("\n"));
    expect(records.map(({ message }) => message)).toEqual(["a", "b", "d"]);
    expect(bad.map(({ line, problem }) => `${line} ${problem}`)).toEqual([
      ...[
        "2 not JSON",
        "3 not JSON",
        "5 not a JSON object",
        '6 "soon" is no time',
        "7 no message",
        "9 not JSON",
      ],
    ]);
  });
});

test.each([
  [
    "Error\n    at f (/srv/my app/src/a.js:3:9)\n    at g (/srv/node_modules/x/a.js:1:1)\n    at file:///srv/lib/b%20c.mjs:4:1\n    at h (node:internal/a.js:1:1)",
    ["src/a.js:3", "lib/b c.mjs:4"],
  ],
  [
    'Traceback (most recent call last):\n  File "/app/main.py", line 9, in <module>\n  File "/app/shop/main.py", line 2, in f\n  File "/usr/lib/python3.11/main.py", line 1\nKeyError',
    ["shop/main.py:2", "main.py:9"],
  ],
  ["panic: oh\n\nmain.f()\n\t/build/cmd/main.go:12 +0x1d", ["cmd/main.go:12"]],
  ["thread 'main' panicked at src/lib.rs:7:5:", ["src/lib.rs:7"]],
  ["\tat com.shop.Cart$Line.total(Cart.java:42)", ["src/main/java/com/shop/Cart.java:42"]],
  ["   at Shop.Cart.Total() in C:\\build\\Shop\\Cart.cs:line 8", ["Shop/Cart.cs:8"]],
  ["    at f (/app/dist/a.js:3:9)", []],
])("finds the repository's frames in %j", (stack, expected) => {
  const files = [
    "src/a.js",
    "lib/b c.mjs",
    "main.py",
    "shop/main.py",
    "cmd/main.go",
    "src/lib.rs",
    "Shop/Cart.cs",
  ];
  files.push("src/main/java/com/shop/Cart.java", "src/main/java/com/other/Cart.java");
  const found = locationsIn(stack).flatMap(({ path, line }) =>
    fileFor(path, files) ? `${fileFor(path, files)}:${line}` : [],
  );
  expect(found).toEqual(expected);
});

test("deployments, tags, logs and stack traces lead to the right version", async () => {
  const world = await createShop();
  world.git("tag", "v1.0");
  const old = await world.json("deploy", "record", "--env", "production", "--tag", "v1.0");
  const commit = squash(world, await world.json("run", "Apply coupons"), "Coupons");
  world.git("tag", "--annotate", "--message", "Release", "v1.1");
  world.commit({ "coupon.js": "// Rewritten\n// by a person.\n" });
  expect(await world.json("trace", "v1.1")).toMatchObject({
    kind: "revision",
    since: "v1.0",
    commits: [{ commit, authors: [{ task: "t1" }] }],
  });

  const stack = crash.attributes[0].value.stringValue;
  writeFiles(world.repo, { "app.log": `${JSON.stringify(otlp("1.1", crash))}\noops\n`, "stack.txt": stack });
  expect(await world.pitwall(["deploy", "logs", "app.log"])).toMatchObject({
    code: 0,
    stdout: "Read 1: 1 new, 0 joined to a deployment, 1 error, 1 bad line.\n",
    stderr: expect.stringContaining("app.log:2: not JSON"),
  });
  const record = () => world.json("deploy", "record", "--env", "production", "--tag", "v1.1");
  const { id } = await record();
  expect((await record()).id).toBe(id);
  expect(await world.json("deploy", "logs", "app.log")).toMatchObject({ read: 1, added: 0 });
  expect(await world.json("deploy")).toMatchObject([
    { id, commit, errors: 1 },
    { id: old.id, errors: 0 },
  ]);

  expect(await world.json("trace", id)).toMatchObject({
    commits: [{ commit }],
    errors: [{ frames: [{ author: { task: "t1" } }] }],
  });
  expect((await world.json("trace", "stack.txt")).authors).toMatchObject([{ task: "t1" }]);
  const atHead = await world.pitwall(["trace", "-", "--at", "HEAD", "--json"], { input: stack });
  expect(JSON.parse(atHead.stdout).errors).toMatchObject([{ frames: [{ line: 2, author: null }] }]);
  const sql =
    "SELECT environment, agent FROM deployments d JOIN deployed_commits c ON c.deployment = d.id JOIN commits ON commits.commit_id = c.commit_id JOIN sessions s ON s.id = commits.session";
  expect(await world.json("query", sql)).toEqual([{ environment: "production", agent: "default" }]);
  expect(await world.pitwall(["trace", "no such thing"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("environments are: production"),
  });
  expect((await world.pitwall(["deploy", "record", "--env", "production", "--tag", "v9"])).code).toBe(2);
});

test("a log that is read again with its release joins, and is not doubled", async () => {
  const world = await createShop();
  const input = JSON.stringify({ time: 1767225600, level: "error", msg: "No coupon" });
  const read = async (...flags) =>
    JSON.parse((await world.pitwall(["deploy", "logs", "--json", ...flags], { input })).stdout);
  await world.json("deploy", "record", "--env", "production", "--release", "7");
  expect(await read()).toMatchObject({ added: 1, joined: 0 });
  expect(await read("--release", "7")).toMatchObject({ added: 0, joined: 1 });
  expect(await read("--release", "8")).toMatchObject({ added: 1, joined: 0 });
  expect(await read("--release", "8")).toMatchObject({ added: 0 });
  expect(await world.json("query", "SELECT version FROM signals ORDER BY 1")).toEqual([
    { version: "7" },
    { version: "8" },
  ]);
});

test("an application's secrets are neither stored nor traced, and its errors keep their group", async () => {
  const world = await createShop();
  world.commit({ "coupon.js": "logIn();\n" });
  await world.json("deploy", "record", "--env", "production");
  const stackOf = (password) => `Error: no login, password=${password}\n    at discount (/app/coupon.js:1:1)`;
  const input = ["hunter2", "tr0ub4dor"].map((each) => JSON.stringify({ stack: stackOf(each) })).join("\n");
  const read = () => world.pitwall(["deploy", "logs", "--env", "production"], { input });
  expect(await read()).toMatchObject({ stderr: expect.stringContaining("2 had no time") });
  expect(await read()).toMatchObject({ stdout: expect.stringContaining("Read 2: 0 new") });

  const stack = stackOf("[secret password]");
  const masked = { message: stack.split("\n")[0], stack };
  expect(await world.json("query", "SELECT message, stack FROM signals")).toEqual([masked, masked]);
  expect((await world.json("trace", "production")).errors).toMatchObject([
    { count: 2, frames: [{ path: "coupon.js", line: 1 }] },
  ]);
  expect((await world.json("trace", stackOf("hunter2"))).errors).toMatchObject([masked]);
});
