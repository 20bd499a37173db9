import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { createWorld } from "../support/world.ts";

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
