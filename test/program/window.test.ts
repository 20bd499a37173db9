import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { createWorld } from "../support/world.ts";

const LIMIT = 16_000;

test("in a small window, an agent that pages through a big file sees every line", async () => {
  const lines = Array.from({ length: 900 }, (_, index) => `line ${index + 1} ${"表x".repeat(15)}`);
  const seen = new Set<string>();
  const world = await createWorld({
    config: { context: { maxTokens: LIMIT } },
    files: { "big.txt": `${lines.join("\n")}\n` },
    script({ headers, heard }) {
      if (headers["x-pitwall-purpose"] === "summary") return say("I am reading big.txt.");
      for (const [line] of heard.matchAll(/line \d+ (表x){15}$/gm)) seen.add(line);
      if (seen.has(lines.at(-1))) return say("Read it all.");
      const offset = [...heard.matchAll(/go on with offset (\d+)/g)].at(-1)?.[1] ?? 1;
      return call("read", { path: "big.txt", offset: Number(offset) });
    },
  });
  expect(await world.json("run", "Read big.txt")).toMatchObject({ state: "done", result: "Read it all." });
  expect([...seen]).toEqual(lines);

  const types = (await world.events("t1")).map(({ type }) => type);
  const count = (wanted: string) => types.filter((type) => type === wanted).length;
  expect(count("session.started")).toBeGreaterThan(1);
  expect(count("tool.started")).toBeLessThan(12);
  for (const { usage } of world.requests())
    expect(
      usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens,
    ).toBeLessThanOrEqual(LIMIT);
});

test("a server in the foreground returns, serves the next command, and can be stopped", async () => {
  const server = `require("http").createServer((_, reply) => (console.log("served"), reply.end("hello"))).listen(4321, () => console.log("up"))`;
  const heard: string[] = [];
  const steps = [
    () => bash("npm start && touch after"),
    () =>
      bash(`node -e 'fetch("http://localhost:4321").then((reply) => reply.text()).then(console.log)'; ls`),
    () =>
      bash(
        `${/kill -- -\d+/.exec(heard[1])[0]}; wait; (: </dev/tcp/localhost/4321) 2>/dev/null || echo gone`,
      ),
    () => say("Tried."),
  ];
  const world = await createWorld({
    files: { "package.json": '{"scripts": {"start": "node server.js"}}', "server.js": server },
    script: (asked) => (heard.push(asked.heard), steps[asked.turn]()),
  });
  expect(await world.json("run", "Try the server", "--check", "true")).toMatchObject({ state: "done" });
  expect(heard[1]).toMatch(/\nup\n\[still running, and listening on port 4321,/);
  expect(heard[2]).toMatch(/^\[The previous command goes on as a background job[^]*\nserved\nhello\n/);
  expect(heard[2]).not.toContain("after");
  expect(heard[3]).toContain("gone");
});
