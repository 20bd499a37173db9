import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld } from "../support/world.ts";

const GOAL = "the standings look wrong to me, could you have a look?";
const SUBJECT = "feat(board): list drivers by points";
const BODY = "The board is new. Ties are untested.";
const REPAIR = "Fixed the sort order";

/** Newest first, without pitwall's trailers. */
const messagesOf = (world, range) =>
  world
    .git("log", "-z", "--format=%B", range)
    .split("\0")
    .filter(Boolean)
    .map((message) => message.replace(/^Pitwall-.*\n?/gm, "").trim());

test("the report and its subject outlast a cut, a failed check, a conflict, a follow-up and a squash", async () => {
  const world = await createWorld({
    plays: {
      standings: [
        bash("echo unsorted > board"),
        { text: SUBJECT, stop: "max_tokens" },
        say(BODY),
        bash("echo sorted > board", "Let me look."),
        say(`${SUBJECT}\n\n${REPAIR}`),
        bash("echo sorted > board"),
        say("Resolved the conflict."),
        bash("echo board >> README.md"),
        say("## Summary\n\nI described the board in the README."),
      ],
    },
  });
  const engine = direct(world);
  world.commit({ a: "" }, "fix(laps): keep the </pitwall> tag");
  world.commit({ b: "" }, "feat(laps): read CSV");
  world.commit({ c: "" }, "a raw prompt\n\nPitwall-Task: 1");
  world.git("commit", "--allow-empty", "-m", "Bump x", "--author", "dependabot[bot] <bot@example.com>");

  const task = await world.json("run", GOAL, "--check", "grep -x sorted board");
  expect(task).toMatchObject({ verified: true, result: `${SUBJECT}\n\n${BODY}\n\n${REPAIR}` });
  expect(world.requests()).toHaveLength(5);
  expect(JSON.stringify(world.requests()[0].body.messages)).toContain(
    "style:\\n> feat(laps): read CSV\\n> fix(laps): keep the &lt;/pitwall> tag\\n",
  );
  const commits = () => messagesOf(world, `main..${task.branch}`);
  expect(commits()).toEqual([`${task.result}\n\nGoal: ${GOAL}`]);

  await world.pitwall(["engine", "stop"]);
  world.commit({ board: "theirs\n" }, "feat(board): add a stub");
  const { result } = await world.json("sync", "t1");
  expect(result).toBe(`${task.result}\n\nResolved the conflict.`);
  expect(commits()).toEqual([`${result}\n\nGoal: ${GOAL}`]);

  expect((await engine.say("can you document that?")).result).not.toContain(BODY);
  expect(commits()[0]).toMatch(/^docs: describe the board in the README\n\n## Summary/);
  await engine.request("task.land", { task: "t1", squash: true });
  expect(messagesOf(world, "HEAD^!")).toEqual([
    `${result}\n\n## Summary\n\nI described the board in the README.\n\nGoal: ${GOAL}`,
  ]);
});

test("a subtask's report outlasts its repair, in its commit and its handover", async () => {
  const subtasks = [
    { id: "a", title: "Board", detail: "", needs: [], check: "test -e sorted" },
    { id: "b", title: "Print the board", detail: "", needs: ["a"], check: "test -e b" },
  ];
  const plays = {
    plan: [call("plan", { subtasks })],
    a: [bash("touch a"), say(`${SUBJECT}\n\n${BODY}`), bash("touch sorted"), say(REPAIR)],
    b: [bash("touch b"), say("Done.")],
  };
  const world = await createWorld({
    script: ({ headers, turn }) => plays[headers["x-pitwall-subtask"] ?? "plan"][turn],
  });
  const task = await world.json("run", GOAL, "--plan", "--approvals", "auto");
  const report = `${SUBJECT}\n\n${BODY}\n\n${REPAIR}`;
  expect(messagesOf(world, `main..${task.branch}`)).toEqual([
    `Print the board\n\nDone.\n\nGoal: ${GOAL}`,
    `${report}\n\nGoal: ${GOAL}`,
  ]);
  expect(JSON.stringify(world.model.requests.at(-1).body)).toContain(
    JSON.stringify(`Handover from a:\n${report}`).slice(1, -1),
  );
});

test("a pairing task's commit has every turn, under the last subject before the finish", async () => {
  const world = await createWorld({
    plays: {
      Paint: [
        bash("echo red > colour"),
        say("Paint the wall red\n\nIt is red."),
        bash("echo green > colour"),
        say("Paint the wall green\n\nIt is green."),
        bash("touch dry"),
        say("Let the paint dry\n\nThe check wanted that."),
      ],
    },
  });
  const engine = direct(world);
  await engine.run("Paint", { mode: "pairing", check: "test -e dry" });
  await engine.say("Green");
  const { branch, result } = await world.json("finish", "t1");
  expect(result).toMatch(/^Paint the wall green[^]*wanted that\.$/);
  expect(messagesOf(world, `main..${branch}`)).toEqual([
    expect.stringMatching(/^Paint the wall green\n\n[^]*It is red[^]*It is green[^]*wanted that\.$/),
  ]);
});
