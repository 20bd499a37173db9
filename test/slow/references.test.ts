import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { localProject } from "../branches/local-project.ts";

const look = bash(
  "{ git for-each-ref --format='%(refname:short)'; ls .git/repositories; } 2>&- | grep -v ^pitwall/ | xargs | tee a.txt",
);
const REFERENCES = `git branch wip/x; git update-ref refs/remotes/origin/main HEAD
  git init -q ../lib; git -C ../lib commit -q --allow-empty -m First`;
const named = { readBranches: ["wip/x"], readRepositories: ["../lib"] };

test("a template passes on nothing that its task was given to read", async () => {
  const postinstall = "mkdir -p node_modules && echo $$ $(date +%N) > node_modules/stamp";
  const project = await localProject(
    { Peek: [look, bash("cat node_modules/stamp"), say("Done.")] },
    {
      files: { "package.json": JSON.stringify({ scripts: { postinstall } }) },
      config: {
        setup: "npm install --no-package-lock --offline",
        check: null,
        agents: { setUpAheadAfter: 0 },
      },
    },
  );
  project.sh(REFERENCES);
  for (const params of [named, {}, named]) await project.run("Peek", params);
  expect(["t1", "t2", "t3"].map((task) => project.results(task)[0].trim())).toEqual([
    "wip/x origin/main lib",
    "origin/main",
    "wip/x origin/main lib",
  ]);
  expect(project.results("t2")[1]).toMatch(/^\d+ \d+/);
  expect(project.results("t2")[1]).toBe(project.results("t1")[1]);
});

test("a subtask reads what its parent was given", async () => {
  const subtasks = [{ id: "a", title: "A", check: "true" }];
  const project = await localProject({
    "Your subtask is a": [look, say("Done.")],
    Divide: [call("plan", { subtasks }), say("Planned.")],
  });
  project.sh(REFERENCES);
  const { branch } = await project.run("Divide it", { plan: true, approvals: "auto", ...named });
  expect(project.git("show", `${branch}:a.txt`)).toBe("wip/x origin/main lib");
});

test("a sync brings the branches up to date", async () => {
  const project = await localProject({
    Peek: [
      look,
      say("Done."),
      bash("git log --no-walk=unsorted --format=%s origin/main wip/x | xargs"),
      say("Done."),
    ],
  });
  project.sh(REFERENCES);
  await project.run("Peek", named);
  project.sh(`git commit -q --allow-empty -m Newer; git update-ref refs/remotes/origin/main HEAD
    git branch -f wip/x $(git commit-tree -p HEAD -m Mine HEAD^{tree})`);
  await project.request("task.sync", { task: "t1" });
  await project.wait();
  await project.say("Again");
  expect(project.results().at(-1).trim()).toBe("Newer Mine");
});

test("a shallow clone's other branches can be read and picked from", async () => {
  const project = await localProject({ Peek: [bash("git cherry-pick origin/other"), say("Done.")] });
  project.sh(`
    add() { echo 1 > $1; git add $1; git commit -qm $1; }
    git switch -qc other; add a; add b; add c; git switch -q main; add d; add e
    mv .git ../origin.git; git clone -q --depth=2 --no-single-branch "file://$PWD/../origin.git" ../clone; mv ../clone/.git .`);
  const { branch } = await project.run("Peek");
  expect(project.git("diff", "--name-only", "main", branch)).toBe("c");
});
