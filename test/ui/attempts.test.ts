import { describe, expect, test } from "vitest";
import { serveChanges } from "./fake-changes.ts";
import { FakeEngine } from "./fake-engine.ts";
import { ENTER, openOn } from "./harness.tsx";

const COMMIT = "1".repeat(40);
const changed = (...lines: string[]) =>
  `diff --git a/src/refund.js b/src/refund.js\n--- a/src/refund.js\n+++ b/src/refund.js\n@@ -4,3 +4,${lines.length + 2} @@\n function refund(cents, share) {\n-  return cents * share;\n${lines.map((line) => `+  ${line}\n`).join("")} }\n`;
const added = (file: string, line: string) =>
  `diff --git a/${file} b/${file}\nnew file mode 100644\n--- /dev/null\n+++ b/${file}\n@@ -0,0 +1 @@\n+${line}\n`;

const ATTEMPTS = [
  {
    agent: "default",
    patch:
      changed("return Math.floor(cents * share);") +
      added("test/whole.test.js", "equal(refund(10, 0.31), 3);"),
    tests: "fail",
    against: { 2: { outcome: "fails", failures: ["test/half.test.js > rounds half up"] } },
  },
  {
    agent: "codex",
    patch:
      changed("const exact = cents * share;", "return Math.round(exact);") +
      added("test/half.test.js", "equal(refund(5, 0.5), 3);"),
    tests: "fail",
    against: { 1: { outcome: "passes", failures: [] } },
  },
  {
    agent: "claude-code",
    patch: changed("return Math.round(cents * share);"),
    tests: "none",
    against: { 1: { outcome: "passes", failures: [] }, 2: { outcome: "passes", failures: [] } },
  },
];

/** A task whose three attempts have ended and been compared. */
function endedRace() {
  const engine = new FakeEngine();
  const root = engine.addTask("Round refunds to whole cents");
  const ids = ATTEMPTS.map(({ agent, tests, patch }, at) => {
    const attempt = engine.addTask(`${agent}: Round refunds to whole cents`, { parent: root.id });
    const task = engine.state.tasks[attempt.id];
    const binding = { ...task.binding, agent: { name: agent } };
    Object.assign(task, {
      alias: `t1/${at + 1}`,
      subtask: `${at + 1}`,
      isAttempt: true,
      check: "npm test",
      binding,
    });
    attempt.reply("Refunds are whole cents now.");
    attempt.append("work.accepted", { commit: COMMIT, verified: true });
    attempt.move("done");
    const files = patch.match(/test\/\w+\.test\.js/)?.slice(0, 1) ?? [];
    attempt.append("tests.proved", { proof: { commit: COMMIT, verdict: tests, files, failures: [] } });
    return attempt.id;
  });
  root.append("attempts.started", { attempts: ids, firstVerified: false });
  const evidence = ATTEMPTS.map(({ against, patch }, at) => {
    const lines = patch.match(/^\+[^+]/gm).length;
    return [at + 1, { against, size: { files: 2, added: lines, removed: 1, code: lines } }];
  });
  root.append("attempts.compared", { evidence: Object.fromEntries(evidence) });
  root.append("task.moved", {
    state: "waiting",
    waitsFor: "pick",
    reason: "The attempts have ended.",
    by: null,
  });
  serveChanges(engine, [ATTEMPTS[0].patch]);
  engine.handlers["task.diff"] = ({ task }) => ({ patch: ATTEMPTS[ids.indexOf(task)].patch });
  return { engine, root, ids };
}

describe.each([
  [80, 24],
  [160, 45],
])("at %ix%i", (cols, rows) => {
  test("a race has a pane with its table, and a view with the diffs side by side", async () => {
    const ui = await openOn(endedRace().engine, { cols, rows });
    await expect(await ui.sees("your pick", "# compare")).toMatchFileSnapshot(
      `screens/race-${cols}x${rows}.txt`,
    );
    await ui.press("#");
    await expect(await ui.sees("4 Attempts", "Math.round")).toMatchFileSnapshot(
      `screens/attempts-${cols}x${rows}.txt`,
    );
  });
});

test("the key picks the attempt under the cursor once that is confirmed, and Enter opens its changes", async () => {
  const { engine, root } = endedRace();
  const ui = await openOn(engine, { ascii: true });
  await ui.press("#");
  await ui.sees("Math.round");
  await ui.press("#");
  await ui.sees("Pick attempt 2 (verified) as the result of t1?");
  await ui.press("n", "j", "j", "j", ENTER);
  await ui.sees("t1/1 default", "3 Changes");
  await ui.press("#");
  await ui.sees("Pick attempt 1", "Fails attempt 2's tests");
  expect(engine.sent("task.pick")).toEqual([]);
  await ui.pause(2000);
  await ui.press("y");
  await ui.sees("Attempt 1 is t1's result.");
  expect(engine.sent("task.pick")).toEqual([{ task: root.id, attempt: "1" }]);
});

test("a review shows on a key whether the new tests fail without the change, and says when that was of earlier work", async () => {
  const engine = new FakeEngine();
  const task = engine.addTask("Round refunds");
  task.finish();
  serveChanges(engine, [ATTEMPTS[1].patch]);
  const { commit } = await engine.handlers["diff.files"]({ task: task.id });
  const proof = { commit, verdict: "fail", files: ["test/half.test.js"], failures: ["rounds half up"] };
  engine.handlers["task.prove"] = () => (task.append("tests.proved", { proof }), proof);
  const ui = await openOn(engine);
  await ui.press("d");
  await ui.sees("Math.round");
  await ui.press("%");
  await ui.sees("✓ Its new tests (test/half.test.js) fail without", "rounds half up");
  task.append("tests.proved", { proof: { ...proof, commit: "9".repeat(40) } });
  await ui.sees("○ On earlier work: Its new tests");
});

test("the form of a hands-off task takes a number of attempts, and rival agents", async () => {
  const engine = new FakeEngine();
  const ui = await openOn(engine);
  await ui.press("c");
  await ui.sees("New task");
  await ui.press("Round refunds", "\x14");
  await ui.sees("Attempts");
  await ui.press("\x1b[Z", "4 codex", ENTER);
  await ui.sees("Started t1");
  expect(engine.sent("task.start")).toMatchObject([{ attempts: 4, agents: ["default", "codex"] }]);
});
