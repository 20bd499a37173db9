import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { createWorld } from "../support/world.ts";

const steps = [
  bash("echo 1 > a"),
  bash("ls"),
  call("notes", { add: [{ kind: "decision", text: "a bad idea" }] }),
  bash("echo a-wrong-turn > a; touch b ignored; git add -A; git commit -qm wrong"),
  say("Finished."),
];
const script = ({ opening, turn }) =>
  (opening.includes("back to this point") ? [bash("cat a; ls; git log --format=%s")] : steps)[turn] ??
  say("Again.");

test("rewind takes files and conversation back together, and keeps instructions", async () => {
  const world = await createWorld({ files: { ".gitignore": "ignored\n" }, script });
  await world.json("run", "work");
  await world.json("say", "t1", "Keep it small");
  await world.json("wait", "t1");
  expect((await world.json("rewind", "t1", "--list")).map(({ after }) => after)).toEqual([
    "the start",
    "echo 1 > a",
    steps[3].calls[0].input.command,
  ]);

  const { stdout, stderr } = await world.pitwall(["rewind", "t1"]);
  expect([stdout, stderr]).toEqual([
    expect.stringContaining("checkpoint 1"),
    expect.stringMatching(/Not undone: files that git ignores.*already on pitwall\/t1/),
  ]);
  expect([(await world.json("diff", "t1")).files, await world.json("memory", "t1")]).toEqual([["a"], []]);
  await world.json("resume", "t1");
  const { branch } = await world.json("wait", "t1");

  const opening = JSON.stringify(world.requests().at(-1).body.messages[0]);
  expect(opening).toMatch(/echo 1 > a.*Keep it small/);
  expect(opening).not.toMatch(/wrong-turn|bad idea|Finished/);
  expect(world.heard()).toMatch(/^1\na +ignored\nStart\n$/);
  expect(world.git("diff", "--name-only", "main", branch)).toBe("a");
  expect(await world.pitwall(["rewind", "t1", "--to", "9"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("checkpoints 0 to 1"),
  });
});
