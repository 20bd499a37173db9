import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld } from "../support/world.ts";

const files = { ".gitignore": "lib/\ndist/\n*.log\n", "README.md": "one\n", "src/index.js": "main();\n" };
const commit = (text) => `echo ${text} > README.md; git commit -qam ${text}`;
const CONFLICT = `git checkout -qb side; ${commit("two")}; git checkout -q -; ${commit("three")}; git merge side`;

/** Runs each command as a task, and gives what its agent heard last. */
async function runEach(world, names) {
  const engine = direct(world);
  const tasks = await Promise.all(names.map((name) => engine.run(name, { check: "true" })));
  return Object.fromEntries(
    names.map((name, at) => [name, { ...tasks[at], heard: world.heard(tasks[at].id) }]),
  );
}

test("work that the result lacks goes back to the agent, then to the person, and is not deleted", async () => {
  const cases = {
    branch: [`git checkout -qb side; ${commit("two")}; git checkout -q -`, "commits on the branch side"],
    stash: ["echo two > new; git stash -u", "a stash (stash@{0})"],
    detached: [
      `git checkout -q --detach; ${commit("two")}; git checkout -q -`,
      "(two), left on a detached HEAD",
    ],
    assumed: [
      "git update-index --assume-unchanged README.md; echo two > README.md",
      "changes to README.md under",
    ],
    skipped: [
      "git update-index --skip-worktree README.md; echo two > README.md",
      "changes to README.md under",
    ],
    ignored: ["mkdir src/lib; echo 'util()' > src/lib/index.js", "src/lib/index.js"],
    below: ["cd src; D=lib; mkdir $D dist; echo 1 > $D/index.js; echo 2 > dist/a.js", "src/dist/a.js"],
    rebased: [
      `b=$(git branch --show-current); git checkout -q --detach; ${commit("two")}; git rebase $b $b`,
      "(two), left on a detached HEAD",
    ],
    generated: [`mkdir lib; node -e 'fs.writeFileSync("lib/" + "util.js", "")'`, "lib/util.js"],
  };
  const world = await createWorld({
    files,
    plays: Object.fromEntries(
      Object.entries(cases).map(([name, [command]]) => [`<${name}>`, [bash(`${command}; touch work`)]]),
    ),
  });
  const tasks = await runEach(
    world,
    Object.keys(cases).map((name) => `<${name}>`),
  );
  const { kept, removed } = await world.json("gc");
  expect(removed).toEqual([]);
  for (const [name, [, told]] of Object.entries(cases)) {
    const { id, state, heard, findings } = tasks[`<${name}>`];
    expect({
      name,
      state,
      heard,
      findings,
      kept: kept.find(({ what }) => what.startsWith(`${id}'`))?.reason,
    }).toEqual({
      name,
      state: "done",
      heard: expect.stringContaining(told),
      findings: [expect.stringContaining(told)],
      kept: expect.stringContaining(told),
    });
  }
});

test("what was merged, applied, built or installed is nobody's lost work", async () => {
  const world = await createWorld({
    files,
    config: { setup: "mkdir lib && echo made > lib/installed.js" },
    plays: {
      "<merged>": [
        bash(
          `git checkout -qb side; ${commit("two")}; git checkout -q -; git merge side; echo three > README.md`,
        ),
      ],
      "<squashed>": [
        bash(`git checkout -qb side; ${commit("two")}; git checkout -q -; git merge --squash side`),
      ],
      "<applied>": [bash("echo two > README.md; git stash; git stash apply")],
      "<built>": [
        bash(
          "mkdir dist; echo x > out.log; node -e 'for (const f of [`dist/app.js`, `lib/index.js`]) fs.writeFileSync(f, f)'",
        ),
      ],
    },
  });
  const tasks = await runEach(world, ["<merged>", "<squashed>", "<applied>", "<built>"]);
  for (const { id, verified, findings } of Object.values(tasks))
    expect({ id, verified, findings, turns: world.requests(id).length }).toEqual({
      id,
      verified: true,
      findings: [],
      turns: 2,
    });
  expect((await world.json("gc")).kept).toEqual([]);
});

test("an ignored file lands once the agent adds it", async () => {
  const write = call("write", { path: "src/lib/util.js", content: "util();\n" });
  const world = await createWorld({
    files,
    plays: { work: [write, say("Done."), bash("git add -f src/lib")] },
  });
  expect(await world.json("run", "work", "--check", "true")).toMatchObject({ verified: true, findings: [] });
  await world.json("land", "t1");
  expect(world.read("src/lib/util.js")).toBe("util();\n");
});

test("conflict markers from the agent's own merge go back to it, and pass only by the person's word", async () => {
  const world = await createWorld({
    files: { ...files, "docs/merging.md": "<<<<<<< ours\n=======\n>>>>>>> theirs\n" },
    plays: {
      "<mends>": [bash(CONFLICT), say("Done."), bash(`${commit("both")}; echo more >> docs/merging.md`)],
      "<insists>": [bash(`${CONFLICT}; git commit -qam merged`)],
    },
  });
  const tasks = await runEach(world, ["<mends>", "<insists>"]);
  expect(tasks["<mends>"]).toMatchObject({ verified: true, findings: [] });
  expect(tasks["<insists>"]).toMatchObject({
    state: "waiting",
    commit: null,
    heard: expect.stringMatching(/Conflict markers are left in:\W+README.md/),
  });
  const engine = direct(world);
  await engine.approve("a1");
  expect(await engine.wait(tasks["<insists>"].id)).toMatchObject({ verified: true });
});
