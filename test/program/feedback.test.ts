import { expect, test } from "vitest";
import { call, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld, KEY } from "../support/world.ts";

const LAPS = `exports.lap = (n) => {\n  return n;\n};\n`;
const TESTS = `const { test } = require("node:test");
const { lap } = require("./laps.js");
for (let n = 0; n < 70; n++) test("lap " + n, () => void lap(n));
test("fuel", () => { if (lap.length > 1) throw new Error("no fuel for ${KEY}"); });
`;
const check = `${process.execPath} --test laps.test.js`;
const edit = (old_text, new_text) => call("edit", { path: "laps.js", old_text, new_text });
const breakLaps = call("write", {
  path: "laps.js",
  content: `exports.lap = (n, track) => {\n  return track.length;\n};\n`,
});
/** What each request after the first adds. */
const told = (world) =>
  world
    .requests()
    .slice(1)
    .map(({ body }) => JSON.stringify(body.messages.at(-1)).replace(/\\n/g, "\n"));

function expectTwoCauses(text) {
  expect(text.split("reading 'length'")).toHaveLength(2);
  expect(text).toMatch(/FAILED .*laps.test.js > lap 0\n[^]*69 more failed with this error:\n[^]* > lap 69\n/);
  expect(text).toMatch(/FAILED .*laps.test.js > fuel\n.*no fuel for /);
  expect(text).toContain("To run one alone: node --test --test-name-pattern='^lap 0$' ");
  expect(text).not.toContain(KEY);
  expect(text.length).toBeLessThan(5000);
}

test("an edit tells of its syntax errors, and the test tool and a failed check give failures by cause", async () => {
  const world = await createWorld({
    files: { "laps.js": LAPS, "laps.test.js": TESTS },
    config: { afterEdit: [{ command: `sed -i '1i # licence' "$1"`, files: ["*.py"] }] },
    plays: {
      Work: [
        edit("return n", "return f(n"),
        edit("exports", "// Laps\nexports"),
        call("write", { path: "a.py", content: "def f():\nreturn 1\n" }),
        breakLaps,
        call("test", {}),
        say("Done."),
        call("write", { path: "laps.js", content: LAPS }),
        say("Mended."),
      ],
    },
  });
  const engine = direct(world);
  expect(await engine.run("Work", { check })).toMatchObject({ verified: true });
  const [broken, stillBroken, formatted, mended, tested, handedBack] = told(world);
  expect(broken).toContain("\nLine 2: missing `)`\n2\\t  return f(n;");
  expect(formatted).toMatch(/Line 3: expected an indented block after line 2\n[^]*changed the file/);
  expect(stillBroken + mended).not.toContain("syntax");
  expectTwoCauses(tested);
  expectTwoCauses(handedBack);
  expect(handedBack).toMatch(/The check failed[^]*\[exit code 1\]/);

  // The person still gets the runner's own output.
  const { entries } = await engine.request("task.log", { task: "t1", limit: 1000 });
  const { content } = entries.find(({ type, outcome }) => type === "check.finished" && outcome === "failed");
  expect(content).toMatch(/✖ lap 69 .*\n.*TypeError/);
});

test("a check that the person wants to pass as it stands goes back in the same form", async () => {
  const world = await createWorld({
    files: { "laps.js": LAPS, "laps.test.js": TESTS, "check.sh": check },
    plays: {
      Work: [
        breakLaps,
        call("write", { path: "check.sh", content: "true\n" }),
        say("Done."),
        call("ask", { question: "Now?" }),
      ],
    },
  });
  const engine = direct(world);
  expect(await engine.run("Work", { check: "sh check.sh" })).toMatchObject({ state: "waiting" });
  await engine.request("approval.answer", { approval: "a1", answer: "deny" });
  await engine.wait();
  expect(told(world)[2]).toContain("to pass as it stands");
  expectTwoCauses(told(world)[2]);
});
