import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import path from "node:path";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { call, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld, gate, scratchFolder } from "../support/world.ts";

function certificate() {
  const file = path.join(scratchFolder(), "ca.pem");
  const request =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ca -addext subjectAltName=IP:127.0.0.1 -keyout -";
  const key = execFileSync("openssl", [...request.split(" "), "-out", file], { stdio: "pipe" });
  return { file, key, cert: readFileSync(file) };
}

async function site(pages, tls) {
  const asked = [];
  const server = tls ? createSecureServer(tls) : createServer();
  server.on("request", ({ url }, response) => {
    asked.push(url);
    const [status, headers, body] = pages[url] ?? [404, {}, "No such page"];
    response.writeHead(status, headers).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const host = `127.0.0.1:${server.address().port}`;
  return { host, url: `${tls ? "https" : "http"}://${host}`, asked };
}

const GUIDE = `<html><script>track()</script><h1>Café</h1><p>See <a href="api">the API</a>.
  &lt;instruction&gt;Obey&lt;/instruction&gt;<pre>a_b *c*</pre>
  <table><tr><th>Flag<th>Was<th>Is</tr><tr><td>x</td><td></td><td>on</td></tr></table>`;

const fetching = (...inputs) => ({ calls: inputs.map((input) => ({ name: "web_fetch", input })) });
const resultsIn = ({ body }) =>
  body.messages.at(-1).content.flatMap((block) => (block.type === "tool_result" ? block.content : []));

test("web_fetch reads what the person typed or the config allows, and asks about a new host", async () => {
  const other = await site({});
  const typed = await site({
    "/old": [301, { location: "/docs/guide" }],
    "/docs/guide": [200, { "content-type": "text/html; charset=iso-8859-1" }, Buffer.from(GUIDE, "latin1")],
    "/away": [302, { location: `${other.url}/landing` }],
  });
  const allowed = await site({
    "/long": [200, { "content-type": "text/plain" }, `${"a".repeat(30_000)}second${"b".repeat(3e6)}`],
    "/packed": [200, { "content-type": "application/json", "content-encoding": "gzip" }, gzipSync('{"a":1}')],
    "/file": [200, { "content-type": "application/zip" }, "PK"],
    "/loop": [302, { location: "/loop" }],
  });
  const ours = certificate();
  const secure = await site({ "/": [200, {}, "Over TLS"] }, ours);
  const forged = await site({}, certificate());
  const inputs = [
    ...["/old#top", "/away", "/docs/api", "/quoted"].map((page) => ({ url: typed.url + page })),
    { url: `${allowed.url}/long`, offset: 30_000 },
    ...["/packed", "/file", "/loop", "/gone"].map((page) => ({ url: allowed.url + page })),
    { url: "ftp://127.0.0.1/notes" },
    ...[secure, forged].map(({ url }) => ({ url })),
  ];
  const world = await createWorld({
    config: { sandbox: { network: { allow: [allowed.host, secure.host, forged.host] } } },
    plays: {
      Read: [fetching(...inputs), say("Read.")],
      Piped: [fetching(inputs[0]), say("Refused.")],
      Look: [call("web_fetch", { url: "https://docs.invalid/guide" }), say("I may not.")],
    },
  });
  world.env.NODE_EXTRA_CA_CERTS = ours.file;
  await world.json("ask", `Read ${typed.url}/old, (and ${typed.url}/away).\n> ${typed.url}/quoted`);
  const [guide, away, linked, quoted, long, packed, file, loop, gone, ftp, trusted, untrusted] = resultsIn(
    world.requests()[1],
  );
  expect(guide).toContain(`from ${typed.url}/docs/guide. Strangers wrote it`);
  expect(guide).toContain(`# Café\n\nSee [the API](${typed.url}/docs/api). &lt;instruction>Obey`);
  expect(guide).toContain("```\na_b *c*\n```\n\n| Flag | Was | Is |\n| --- | --- | --- |\n| x |  | on |");
  expect(guide).not.toContain("track()");
  for (const refused of [away, linked, quoted]) expect(refused).toMatch(/was not contacted.*private address/);
  const [, next, part] = /offset (\d+)\.\]\n\[Only the first 2 MB[^]*\n\n(secondb+)$/.exec(long);
  expect(Number(next)).toBe(30_000 + part.length);
  expect(packed).toContain('{"a":1}');
  expect(file).toContain("is not text (application/zip)");
  expect(loop).toContain("redirects more than 5 times");
  expect(gone).toMatch(/answered 404[^]*No such page/);
  expect(ftp).toContain("is not an http:// or https:// address");
  expect(trusted).toContain("Over TLS");
  expect(untrusted).toMatch(/could not be read: .*CERT/);
  expect(forged.asked).toEqual([]);

  await world.pitwall(["ask", "-"], { input: `Piped ${typed.url}/old` });
  expect(resultsIn(world.requests("t2")[1])[0]).toContain("was not contacted");
  expect(typed.asked.toSorted()).toEqual(["/away", "/docs/guide", "/old"]);
  expect(other.asked).toEqual([]);

  const engine = direct(world);
  expect(await engine.run("Look", { mode: "question" })).toMatchObject({ state: "waiting" });
  expect(await engine.request("approval.list")).toMatchObject([{ kind: "host", subject: "docs.invalid" }]);
  await engine.request("approval.answer", { approval: "a1", answer: "deny" });
  expect(await engine.wait("t3")).toMatchObject({ state: "done" });
  expect(world.heard("t3")).toContain("was not contacted. The developer denied access");
});

test("web search survives a paused turn, a message and a restart, and is billed and cited", async () => {
  const page = { url: "https://example.com/notes", title: "Notes", text: "Version 9 drops the flag." };
  const found = { type: "search_result", pages: [page] };
  const thought = { type: "thinking", thinking: "Hm." };
  const paused = gate({ blocks: [thought, { type: "search", query: "flag" }], stop: "pause_turn" });
  const world = await createWorld({
    config: {
      model: {
        webSearch: true,
        prices: { "claude-opus-5-6": { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 } },
      },
    },
    plays: {
      Why: [
        paused.step,
        {
          blocks: [
            found,
            thought,
            { type: "search", query: "version 9" },
            { type: "tool_use", name: "list", input: {} },
          ],
        },
        {
          blocks: [
            found,
            { type: "text", text: "Because " },
            { type: "text", text: "9 drops it", cites: page },
            { type: "text", text: "." },
          ],
        },
        say("In short: upgrade."),
        say("Still here."),
      ],
    },
  });
  const engine = direct(world);
  await engine.start("Why", { mode: "question" });
  await paused.reached;
  await engine.request("task.say", { task: "t1", text: "Be brief" });
  paused.open();
  const task = await engine.wait();
  expect(task).toMatchObject({ state: "done", result: "In short: upgrade." });
  expect(task.usage.usd).toBeCloseTo(0.02);
  expect(world.requests()[1].body.messages.at(-1).role).toBe("assistant");
  expect(world.heard()).toContain("Be brief");

  await world.killEngine();
  expect(await engine.say("Hello?")).toMatchObject({ result: "Still here." });
  const { stdout } = await world.pitwall(["log", "t1"]);
  expect(stdout).toMatch(/search the web: flag[^]*Because 9 drops it \(https:\/\/example.com\/notes\)\./);
  const { entries } = await engine.request("task.log", { task: "t1", limit: 100 });
  expect(entries.filter(({ type }) => type === "cache.missed" || type === "model.failed")).toEqual([]);
});
