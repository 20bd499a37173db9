import { readdirSync, rmSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { sourcesIn } from "../../src/ui/actions/new-task.ts";
import { localProject } from "./local-project.ts";

const BRANCHES = "git for-each-ref --format='%(refname:short)' | grep -v ^pitwall/ | xargs";

/** A colleague's two commits on origin/release-2, and two branches of the person's own. */
const HISTORY = `
  add() { echo "$2" > $1; git add $1; git commit -qm "Add $1" "\${@:3}"; }
  git config user.name "Test Person"; git remote add origin /nowhere
  git switch -qc theirs
  add fix.txt fix --author='Colleague <colleague@example.com>'
  add more.txt more --author='Colleague <colleague@example.com>'
  git update-ref refs/remotes/origin/release-2 HEAD
  for name in wip/parser docs; do git switch -qc $name main; add own.txt $name; done
  git switch -q main; git branch -qD theirs; add later.txt later
  git update-ref refs/remotes/origin/main HEAD
  git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main`;

test("a cherry-pick keeps its author, and only the local branches that were named are there", async () => {
  const project = await localProject({
    Backport: [bash(`${BRANCHES}; git cherry-pick origin/release-2~1`), say("Done.")],
  });
  project.sh(HISTORY);
  const goal = "Backport the fix as wip/parser does, and mind the docs";
  const { notices } = await project.request("task.start", { goal, check: `test -z "$(git branch -r)"` });
  const task = await project.wait();

  expect(notices).toContain("The agent can read your wip/parser, since the goal names it.");
  expect(project.results()[0]).toMatch(/^wip\/parser origin\/main origin\/release-2\r?$/m);
  expect(task).toMatchObject({ state: "done", verified: true, findings: [] });
  expect(
    project.git(
      "log",
      "--format=%an, %cn: %s %(trailers:key=Pitwall-Task,valueonly)",
      `main..${task.branch}`,
    ),
  ).toBe(`Colleague, Test Person: Add fix.txt ${task.uid}`);
  await expect(project.start("Backport", { readBranches: ["nothing"] })).rejects.toThrow("no branch nothing");
});

test("a merged branch keeps its commits, and an agent cannot make up an author", async () => {
  const forged = "git commit -q --allow-empty -m Forged --author='Colleague <colleague@example.com>'";
  const project = await localProject({
    Merge: [bash(`git merge --no-edit origin/release-2 && ${forged}`), say("Done.")],
  });
  project.sh(HISTORY);
  const task = await project.run("Merge it");
  await project.request("task.land", { task: "t1" });

  expect(task.findings).toEqual([]);
  expect(project.git("rev-parse", "main^^2")).toBe(project.git("rev-parse", "origin/release-2"));
  expect(project.git("log", "-1", "--format=%an: %s")).toBe("Test Person: Forged");
});

test.each(["origin/release-2", "origin/release-2~1"])("work on top of %s is not delivered", async (start) => {
  const project = await localProject({
    Backport: [bash(`git checkout -qb mine ${start} && echo 1 > a.txt`), say("Done."), say("Done.")],
  });
  project.sh(HISTORY);
  expect(await project.run("Backport it")).toMatchObject({
    state: "paused",
    commit: null,
    reason: expect.stringContaining("--from origin/release-2"),
  });
});

test("a question lists and searches a second repository without an approval", async () => {
  const copy = ".git/repositories/lib";
  const project = await localProject({
    Where: [
      call("list", { path: copy }),
      call("grep", { pattern: "need", path: `${copy}/*.txt` }),
      bash(`git -C ${copy} log --format=%s`),
      say("There."),
    ],
  });
  project.sh("git init -q ../lib; cd ../lib; echo needle > a.txt; git add .; git commit -qm First");
  await project.run("Where is it?", { mode: "question", approvals: "strict", readRepositories: ["../lib"] });
  expect(project.results()).toEqual([
    `${copy}/a.txt`,
    `${copy}/a.txt:1:needle`,
    expect.stringContaining("First"),
  ]);
});

test("a secret in a merged branch's history does not leave with the work", async () => {
  const project = await localProject({ Merge: [bash("git merge --no-edit docs"), say("Done.")] });
  project.sh(`${HISTORY}
    echo .env > .gitignore; echo .env > .worktreeinclude; git add .; git commit -qm Ignore
    git switch -q docs; add leak.txt hunter2-Xy9-very-secret; git rm -q leak.txt; git commit -qm Oops; git switch -q main
    echo DB_PASSWORD=hunter2-Xy9-very-secret > .env`);
  const task = await project.run("Merge it", { readBranches: ["docs"] });

  expect(task.findings).toEqual([expect.stringContaining("Commits were joined")]);
  expect(project.git("log", "--patch", task.branch)).not.toContain("hunter2");
  expect(project.git("show", `${task.branch}:own.txt`)).toBe("docs");
});

test("another task's work is not there under any name, until it has landed", async () => {
  const project = await localProject({
    First: [bash("echo 1 > first.txt"), say("Done.")],
    Look: [bash(BRANCHES), say("Done.")],
  });
  project.sh(HISTORY);
  const { branch } = await project.run("First");
  project.sh(`
    git update-ref refs/remotes/origin/${branch} ${branch}
    git update-ref refs/remotes/origin/pitwall/t9-of-a-teammate docs
    git switch -qc copy docs; git cherry-pick ${branch}; git commit -q --allow-empty -m More; git switch -q main
    git update-ref refs/remotes/origin/renamed copy`);
  for (const name of [branch, "copy", "origin/renamed"])
    await expect(project.start("Look", { readBranches: [name] })).rejects.toThrow(
      "task's work that has not landed",
    );
  await project.run(`Look at ${branch}`);
  expect(project.results("t2")[0]).toMatch(/^origin\/main origin\/release-2\r?$/m);

  await project.request("task.land", { task: "t1" });
  await project.run("Look again");
  expect(project.results("t3")[0]).toMatch(/^origin\/main origin\/release-2 origin\/renamed\r?$/m);
});

test("of thousands of remote branches come the long-lived, the named and the newest", async () => {
  const project = await localProject({
    Look: [
      bash("git branch -r | wc -l; git branch -r --list '*release-2' '*old-1999' | xargs"),
      say("Done."),
    ],
  });
  project.sh(`${HISTORY}
    git pack-refs --all; sed -i 1d .git/packed-refs
    seq -f "$(git rev-parse docs) refs/remotes/origin/old-%g" 3000 >> .git/packed-refs`);
  await project.run("Look at old-1999");
  expect(project.results()[0]).toMatch(/^101\s+origin\/old-1999 origin\/release-2\r?$/m);
});

test("a second repository is there as committed, and comes back with the branches after a lost workspace", async () => {
  const copy = ".git/repositories/lib";
  const look = bash(`${BRANCHES}; ls -A ${copy} | xargs; git -C ${copy} log --format=%s | xargs`);
  const project = await localProject({
    Port: [
      call("read", { path: `${copy}/api.txt` }),
      bash(`rm ${copy}/api.txt; echo 1 > port.txt`),
      say("Done."),
      say("It may go."),
      bash(`ls ${copy}; git -C ${copy} checkout -q HEAD api.txt`),
      say("Done."),
      look,
      say("Done."),
    ],
  });
  project.sh(`${HISTORY}
    git init -q ../lib; cd ../lib; mkdir sub; add yarn.lock lock; add .gitignore ignored.txt; add api.txt committed
    echo changed > api.txt; touch ignored.txt untracked.txt`);
  const refusals = {
    "../none": "no folder",
    "../lib/sub": "only a part",
    ".": "own repository",
    "~/": "not a git",
  };
  for (const [folder, refusal] of Object.entries(refusals))
    await expect(project.start("Port", { readRepositories: [folder] })).rejects.toThrow(refusal);

  const task = await project.run("Port it", { readRepositories: ["../lib"], readBranches: ["docs"] });
  expect(project.results()[0]).toContain("committed");
  expect(project.opening()).not.toContain(project.folder);
  expect(task.findings).toEqual([expect.stringContaining(`changes in ${copy}`)]);
  expect(project.git("diff", "--name-only", "main", task.branch)).toBe("port.txt");
  expect(project.sh("cat ../lib/api.txt")).toBe("changed");
  const workspaces = path.join(project.folders.state, "sandboxes", "workspaces");
  for (const name of readdirSync(workspaces))
    await expect(project.start("Port", { readRepositories: [path.join(workspaces, name)] })).rejects.toThrow(
      "holds a task's work",
    );

  await project.restart();
  await project.say("Once more");
  expect(project.results()[2]).toContain("yarn.lock");

  await project.restart(() => {
    for (const name of readdirSync(workspaces)) rmSync(path.join(workspaces, name), { recursive: true });
  });
  await project.say("And again");
  expect(project.results().at(-1).replaceAll("\r", "")).toContain(
    "docs origin/main origin/release-2\n.git .gitignore api.txt yarn.lock\nAdd api.txt Add .gitignore Add yarn.lock",
  );
});

test("a task from the branch that a stranger's removed task left gets no secrets", async () => {
  const project = await localProject({
    Fix: [bash("echo 1 > a.txt"), say("Done.")],
    Look: [bash("cat .env"), say("Done.")],
  });
  const theirs = project.sh(`
    echo .env > .gitignore; echo .env > .worktreeinclude; git add .; git commit -qm Ignore; echo MODE=mine > .env
    git commit-tree -p HEAD -m Theirs HEAD^{tree}`);
  const { branch } = await project.run("Fix it", { from: theirs });
  await project.request("task.remove", { task: "t1", force: true });

  const { notices } = await project.request("task.start", { goal: "Look", from: branch });
  await project.wait("t2");
  expect(notices).toContainEqual(expect.stringContaining("does not get your .env"));
  expect(project.results("t2")[0]).toContain("No such file");
});

test("a stranger's code sees the branch that it is meant for, and not its namesake on another remote", async () => {
  const project = await localProject({ Look: [bash(BRANCHES), say("Done.")] });
  const theirs = project.sh(`${HISTORY}
    git remote add private /nowhere; git update-ref refs/remotes/private/patch docs
    git update-ref refs/remotes/origin/patch main; git commit-tree -p HEAD -m Theirs HEAD^{tree}`);
  await project.run("Look", { from: theirs });
  project.git("switch", "-qc", "patch", theirs);
  await project.run("Look again");
  expect(project.results("t2")[0]).toMatch(/^origin\/patch\r?$/m);
});

test("the form's From field also names what to read", () => {
  expect(sourcesIn("c++ +wip/a +../my lib +~/b")).toEqual({
    from: "c++",
    readBranches: ["wip/a"],
    readRepositories: ["../my lib", "~/b"],
  });
  expect(sourcesIn("+docs")).toEqual({ readBranches: ["docs"] });
});
