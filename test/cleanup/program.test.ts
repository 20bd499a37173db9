import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, rmSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { availableBackends } from "../sandbox/available.ts";
import { direct } from "../support/direct.ts";
import { createWorld, eventually, writeFiles } from "../support/world.ts";

const adding = (file) => [
  bash(`echo 'export const ${file} = "a line that is all its own";' > ${file}`),
  say("Done."),
];
const typesOf = async (engine, task) =>
  (await engine.request("task.log", { task, limit: 1000 })).entries.map(({ type }) => type);

test("a task archives itself however it lands, keeps its history, and is reopened by a message", async () => {
  const plays = {
    one: adding("a"),
    two: adding("b"),
    three: [...adding("c"), bash("cat c")],
    four: adding("d"),
  };
  const world = await createWorld({ plays });
  const engine = direct(world);
  const [server, elsewhere] = ["server.git", "elsewhere"].map((name) => path.join(world.folder, name));
  world.git("clone", "--quiet", "--bare", ".", server);
  world.git("remote", "add", "origin", server);
  const tasks = [];
  for (const goal of Object.keys(plays)) tasks.push(await engine.run(goal));
  const listed = async () => (await engine.request("task.list")).map(({ id }) => id);

  world.git("push", "--quiet", "origin", tasks[2].branch, tasks[3].branch);
  world.git("clone", "--quiet", server, elsewhere);
  const there = (...args) => world.git("-C", elsewhere, ...args);
  there("merge", "--squash", `origin/${tasks[2].branch}`);
  there("commit", "--message", "Three (#3)");
  writeFiles(elsewhere, { c: "rewritten since\n" });
  there("commit", "--all", "--message", "Move on");
  there("push");
  expect(await listed()).toEqual(["t1", "t2", "t3", "t4"]);
  world.git("fetch", "--quiet", "origin");
  expect(await listed()).toEqual(["t1", "t2", "t4"]);

  expect(await world.json("land", "t1")).toMatchObject({ landed: true, archived: true });
  world.git("merge", "--no-edit", tasks[1].branch);
  expect(await world.json("status")).toMatchObject([{ id: "t4" }]);
  expect(world.git("branch", "--list", "pitwall/*").trim()).toBe(tasks[3].branch);
  expect((await world.pitwall(["status", "--archived"])).stdout).toMatch(
    /t3 +landed, archived.*\nt4 +done, no check /,
  );
  for (const task of ["t1", "t2", "t3"])
    await eventually(async () => expect(await typesOf(engine, task)).toContain("workspace.removed"));
  expect(await typesOf(engine, "t4")).not.toContain("workspace.removed");
  expect(JSON.stringify((await world.json("why", "b:1")).task)).toContain("t2");

  expect(await engine.say("Once more", "t3")).toMatchObject({ state: "done", archived: false });
  expect(world.heard("t3")).toContain("all its own");
  expect(await listed()).toEqual(["t3", "t4"]);
});

test("archive and rm keep work that is on no ref unless forced, and no alias comes back", async () => {
  const world = await createWorld({
    plays: {
      kept: adding("a"),
      stashed: [bash("echo mine >> README.md; git stash")],
      waits: [bash("touch b"), bash("git reset --hard")],
    },
  });
  const engine = direct(world);
  const [kept] = [await engine.run("kept"), await engine.run("stashed"), await engine.run("waits")];

  expect((await world.pitwall(["archive", "t2"])).stderr).toContain("t2's workspace stays: it has a stash");
  expect(await world.json("archive", "t2", "--undo")).toMatchObject({ archived: false });
  await expect(engine.request("task.archive", { task: "t3" })).rejects.toThrow("pitwall cancel t3");
  await engine.request("task.cancel", { task: "t3" });
  expect(await engine.request("task.remove", { task: "t3" })).toMatchObject({
    removed: false,
    loses: ["t3's uncommitted changes to 1 file"],
  });
  expect(await world.pitwall(["rm", "t2"])).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/Lost for good: .*stash/),
    stderr: expect.stringContaining("--force"),
  });
  expect(await world.json("rm", "t2", "--force")).toMatchObject({ removed: true });

  world.git("branch", "--delete", "--force", kept.branch);
  expect((await engine.request("task.remove", { task: "t1" })).loses).toEqual([
    expect.stringContaining("no branch"),
  ]);
  world.git("branch", kept.branch, kept.commit);
  expect((await world.pitwall(["rm", "t1"])).stdout).toMatch(
    /Removed t1.\n.*Deleted: .*workspace.*\n.*Kept: the branch/,
  );
  const [project] = readdirSync(path.join(world.home, "projects"));
  const refs = execFileSync("git", [
    "-C",
    path.join(world.home, "projects", project, "store.git"),
    "for-each-ref",
  ]);
  expect(String(refs)).not.toContain(kept.uid);
  const { entries } = await engine.request("task.log", { task: "t3", limit: 1000 });
  const own = entries.find(({ type }) => type === "workspace.assigned").name;
  const folder = path.join(world.home, "sandboxes", "workspaces");
  expect(readdirSync(folder).filter((name) => existsSync(path.join(folder, name, ".git")))).toEqual([own]);

  await expect(engine.request("task.say", { task: "t1", text: "Hello" })).rejects.toThrow("t1 was removed");
  expect(await engine.request("task.list", { archived: true })).toMatchObject([{ id: "t3" }]);
  world.git("merge", kept.branch);
  expect(JSON.stringify((await world.json("why", "a:1")).task)).toContain("t1");
  await engine.request("task.remove", { task: "t3", force: true });
  expect(await engine.start("another")).toBe("t4");
});

test.for(await availableBackends())(
  "on %s, gc gives sizes first, and then frees what a deleted project left",
  async (backend) => {
    const fill = "head -c 3000000 /dev/urandom > junk; mkdir -p $npm_config_cache; cp junk $npm_config_cache";
    const world = await createWorld({
      backend,
      config: { setup: fill, sandbox: { workspaces: "volume" } },
      files: { ".gitignore": "junk\n", "a.js": "function hello() {}\n" },
      plays: { fill: [bash("ls")] },
    });
    const engine = direct(world);
    await engine.run("fill");
    await engine.request("search", { query: "hello" });
    const megabytes = ({ removed }) => removed.map(({ what, bytes }) => [what, Math.floor(bytes / 1e6)]);
    expect((await world.pitwall(["gc", "--dry-run"])).stdout).toMatch(
      /^Would remove t1's workspace \(6\.\d MB\)\.\nThat would free 6\.\d MB\.\n$/,
    );

    rmSync(world.repo, { recursive: true });
    const gc = async (...flags) =>
      JSON.parse((await world.pitwall(["gc", "--json", ...flags], { cwd: world.folder })).stdout);
    const all = [
      ["t1's workspace", 6],
      [`the shared package cache for ${world.repo}`, 3],
      [`the search index of ${world.repo}`, 0],
    ];
    expect(megabytes(await gc("--dry-run"))).toEqual(all);
    expect(megabytes(await gc())).toEqual(all);
    expect(await gc()).toMatchObject({ removed: [], kept: [] });
    expect(readdirSync(path.join(world.home, "index"))).toEqual([]);
    writeFiles(world.repo, { "for the clean-up to stand in": "" });
  },
);
