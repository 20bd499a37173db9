import { once } from "node:events";
import { readdirSync, readFileSync, utimesSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import path from "node:path";
import { json } from "node:stream/consumers";
import Sqlite from "better-sqlite3";
import { expect, onTestFinished, test } from "vitest";
import { chooseModel } from "../../src/engine/services/index/client.ts";
import { loadStaticModel } from "../../src/engine/services/index/embeddings.ts";
import { eventually, scratchFolder, writeFiles } from "../support/world.ts";
import { indexed } from "./harness.ts";

const FILES = { "a.py": "def erase(): pass\n", "b.py": "def fetch(): pass\n" };
/** Six words in Model2Vec's format, where `delete` lies near `erase` and `download` near `fetch`. */
const MODEL = path.join(import.meta.dirname, "tiny-model");
const route = { proxies: {}, privateCas: [] };

async function serve(answer) {
  const server = createServer(answer).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

test("a static model gives the vectors that Model2Vec's own library does", async () => {
  const { embed } = await loadStaticModel(MODEL);
  for (const [text, expected] of Object.entries(
    JSON.parse(readFileSync(path.join(MODEL, "expected.json"), "utf8")),
  )) {
    const [vector] = await embed([text]);
    vector.forEach((value, at) => expect(value / Math.hypot(...vector)).toBeCloseTo(expected[at], 2));
  }
});

test("vectors find what shares no word with the query, after an edit too, and without them search says so", async () => {
  const { ask, paths, write } = indexed(FILES, { model: { from: "folder", name: MODEL } });
  expect(await ask("search", { query: "delete", limit: 1 })).toMatchObject({
    items: [{ path: "a.py" }],
    notices: [],
  });
  write({ "a.py": "def fetch(url): pass\n", "b.py": "def erase(url): pass\n" });
  expect((await paths("delete"))[0]).toBe("b.py");
  expect(await ask("search", { query: "delete", limit: 1, model: null })).toEqual({
    items: [],
    notices: [
      expect.stringContaining("Grep finds any text"),
      "Searched by keywords and the graph only: vectors are turned off.",
    ],
  });
});

test("vectors lead when the keywords match by chance, and follow when they match well", async () => {
  const { paths } = indexed(
    { ...FILES, "stale.py": "def stale(rows): pass\n" },
    { model: { from: "folder", name: MODEL } },
  );
  expect((await paths("delete stale leftovers"))[0]).toBe("a.py");
  expect((await paths("stale rows"))[0]).toBe("stale.py");
});

test("a model comes from the hub once, and search does not wait for it", async () => {
  const asked = [];
  let release;
  const released = new Promise((resolve) => (release = resolve));
  const hub = await serve(async ({ url }, response) => {
    asked.push(url);
    await released;
    response.end(readFileSync(path.join(MODEL, path.basename(url))));
  });
  const model = chooseModel(
    { embeddings: "some/model" },
    { HF_ENDPOINT: hub },
    { configFolder: "/", cache: scratchFolder() },
  );
  const { ask, paths, restart } = indexed(FILES, { model });
  const early = await ask("search", { query: "erase", limit: 1 });
  expect(early).toMatchObject({
    items: [{ path: "a.py" }],
    notices: [expect.stringContaining("still loading")],
  });
  release();
  expect((await ask("status", { action: "wait" })).vectors).toMatchObject({ state: "ready", done: 2 });
  await restart();
  expect((await paths("download"))[0]).toBe("b.py");
  expect(asked).toEqual([
    "/some/model/resolve/main/tokenizer.json",
    "/some/model/resolve/main/model.safetensors",
  ]);
});

test("a model that cannot be had costs only the vectors, and the reason is given", async () => {
  const broken = scratchFolder();
  writeFiles(broken, { "tokenizer.json": "{}", "model.safetensors": "\x02\0\0\0\0\0\0\0{}" });
  const refusing = await serve((_, response) => response.writeHead(403).end());
  const { ask } = indexed(FILES);
  for (const [model, reason] of [
    [
      { from: "hub", route, name: "some/model", hub: refusing, cache: scratchFolder() },
      "the hub answered 403",
    ],
    [{ from: "hub", route, name: "some/model", hub: null, cache: scratchFolder() }, "HF_HUB_OFFLINE"],
    [{ from: "folder", name: broken }, "no table of token vectors"],
    [{ from: "endpoint", route, name: "m", url: refusing }, "the endpoint answered 403"],
  ]) {
    await ask("status", { action: "wait", model });
    expect(await ask("search", { query: "erase", limit: 1, model })).toMatchObject({
      items: [{ path: "a.py" }],
      notices: [expect.stringContaining(reason)],
    });
  }
});

test("an endpoint can stand in for the model, is sent each chunk once, and replaces another model's vectors", async () => {
  const sent = [];
  const url = await serve(async (request, response) => {
    const { model, input } = await json(request);
    sent.push(...input.map((text) => `${request.headers.authorization} ${model} ${text}`));
    const data = input.map((text, index) => ({
      index,
      embedding: /erase|wipe/.test(text) ? [1, 0] : [0, 1],
    }));
    response.end(JSON.stringify({ data: data.reverse() }));
  });
  const model = chooseModel({ embeddings: "m", endpoint: url }, { PITWALL_EMBEDDINGS_KEY: "k" }, {});
  const { paths, restart } = indexed(FILES, { model });
  await paths("delete", { model: { from: "folder", name: MODEL } });
  expect(await paths("wipe")).toEqual(["a.py"]);
  await restart();
  expect(await paths("wipe")).toEqual(["a.py"]);
  expect(sent.filter((text) => text.includes("def erase"))).toEqual(["Bearer k m erase\ndef erase(): pass"]);
});

test("only one search waits for an endpoint that hangs, and it is used again once it answers", async () => {
  let [gate, release] = [undefined, undefined];
  const sent = [];
  const url = await serve(async (request, response) => {
    const { input } = await json(request);
    sent.push(input[0]);
    await gate;
    response.end(JSON.stringify({ data: input.map((_, index) => ({ index, embedding: [1, 0] })) }));
  });
  const { ask } = indexed(FILES, { model: { from: "endpoint", route, name: "m", url } });
  await ask("status", { action: "wait" });
  gate = new Promise((resolve) => (release = resolve));
  for (const query of ["erase", "fetch"])
    expect((await ask("search", { query, limit: 1 })).notices).toEqual([expect.stringContaining("is slow")]);
  expect(sent).not.toContain("fetch");
  release();
  await eventually(async () =>
    expect((await ask("search", { query: "erase", limit: 1 })).notices).toEqual([]),
  );
});

test("damage among the vectors rebuilds the index, and is not blamed on the model", async () => {
  const { file, ask, paths, restart } = indexed(FILES, { model: { from: "folder", name: MODEL } });
  await ask("status", { action: "wait" });
  await restart(() => {
    const sql = new Sqlite(file);
    const page = sql.prepare("SELECT rootpage FROM sqlite_schema WHERE name = 'embedded'").pluck().get();
    const size = sql.pragma("page_size", { simple: true });
    sql.close();
    writeFileSync(file, readFileSync(file).fill(0xff, (page - 1) * size, page * size));
  });
  expect((await paths("delete"))[0]).toBe("a.py");
});

test("a download clears away what a stopped one left", async () => {
  const cache = scratchFolder();
  writeFiles(cache, { "stopped.part": "", "growing.part": "" });
  utimesSync(path.join(cache, "stopped.part"), 0, 0);
  const hub = await serve(({ url }, response) =>
    response.end(readFileSync(path.join(MODEL, path.basename(url)))),
  );
  await indexed(FILES, { model: { from: "hub", route, name: "some/model", hub, cache } }).ask("status", {
    action: "wait",
  });
  expect(readdirSync(cache).sort()).toEqual(["growing.part", "model.safetensors", "tokenizer.json"]);
});
