import { execFileSync } from "node:child_process";
import { chmodSync, renameSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { changedFiles } from "../../src/protocol/present/diff.ts";
import { groupTasks, inboxOf, listTasks } from "../../src/protocol/present/groups.ts";
import { statusLabel } from "../../src/protocol/present/status.ts";
import { taskView } from "../../src/protocol/views.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";
import { FakeEngine } from "../ui/fake-engine.ts";

test.each([
  ["running", { state: "running" }],
  ["your turn", { state: "waiting", waitsFor: "turn", mode: "pairing" }],
  ["done, no check", {}],
  ["done, not verified", { check: "make" }],
  ["done, not verified", { changedTests: { files: ["a.test.js"], failures: [] } }],
  ["done, verified", { check: "make", verified: true }],
  ["done, no check", { head: "new", landed: "old" }],
  ["answered", { mode: "question" }],
  ["landed, archived", { head: "new", landed: "new", archived: true }],
])("a task and its view both read %s", (label, fields) => {
  const engine = new FakeEngine();
  const { id } = engine.addTask("Job");
  const task = { ...engine.state.tasks[id], state: "done", ...fields };
  expect([statusLabel(task), statusLabel(taskView(engine.state, task))]).toEqual([label, label]);
});

test("a subtask that asks needs the person, and so does its task in a list without subtasks", () => {
  const engine = new FakeEngine();
  engine.addTask("Older").move("done");
  engine.addTask("Newer").move("cancelled");
  const plan = engine.addTask("Plan");
  engine.addTask("Part", { parent: plan.id }).ask("make");
  const { state } = engine;
  const grouped = (tasks) =>
    groupTasks(state, tasks).map(({ name, tasks }) => `${name}: ${tasks.map(({ title }) => title)}`);

  expect(grouped(listTasks(state))).toEqual(["Needs you: Part", "Running: Plan", "Finished: Newer,Older"]);
  expect(grouped(listTasks(state).filter(({ title }) => title !== "Part"))).toEqual([
    "Needs you: Plan",
    "Finished: Newer,Older",
  ]);
  expect(Object.values(state.tasks).map((task) => inboxOf(state, task).length)).toEqual([0, 0, 1, 1]);
});

test("git's renames, binary files, modes and quoted paths are parsed, and no changed line passes for a header", () => {
  const folder = scratchFolder();
  const git = (...words) => execFileSync("git", words, { cwd: folder, encoding: "utf8" }).trimEnd();
  const tree = () => (git("add", "--all"), git("write-tree"));
  const forged = "x\rdiff --git a/forged b/forged";
  git("init", "--quiet");
  writeFiles(folder, { "old name": "same\n", "run.sh": "true\n", gone: "-- gone\n", text: "one\n" });
  const before = tree();
  renameSync(`${folder}/old name`, `${folder}/new name`);
  rmSync(`${folder}/gone`);
  writeFiles(folder, {
    image: "\0\x01",
    'é"\tb': "new\n",
    tool: "#!/bin/sh\n",
    text: `one\n${forged}\nlast`,
  });
  for (const file of ["run.sh", "tool"]) chmodSync(`${folder}/${file}`, 0o755);
  const patch = `${git("diff-tree", "-r", "--patch", "--find-renames", before, tree())}\n`;

  const files = changedFiles(patch);
  expect(files.map(({ path, note }) => `${path} ${note}`)).toEqual([
    "gone (deleted)",
    "image (new, binary)",
    "new name (renamed from old name)",
    "run.sh (mode 100644 to 100755)",
    "text ",
    "tool (new, mode 100755)",
    'é"\tb (new)',
  ]);
  expect(files[4].hunks[0].lines).toEqual([
    { sign: " ", text: "one", number: 1 },
    { sign: "+", text: forged, number: 2 },
    { sign: "+", text: "last", number: 3 },
    { sign: "\\", text: " No newline at end of file", number: null },
  ]);
  expect(files.map((file) => file.patch).join("")).toBe(patch);
  expect(changedFiles(patch, files)[0]).toBe(files[0]);
});
