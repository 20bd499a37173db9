import { cpSync, existsSync, readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { availableBackends } from "../sandbox/available.ts";
import { direct } from "../support/direct.ts";
import { createWorld, eventually, writeFiles } from "../support/world.ts";

const backends = await availableBackends();

const plays = {
  Soil: [bash("touch left-behind"), say("Done.")],
  Look: [
    bash('echo "set up on $SET_UP_ON, now on $(git branch --format="%(refname:short)")"; ls'),
    say("Done."),
  ],
};

test("the next task gets a workspace that was set up ahead, with its shell, until its commit may need another", async () => {
  const setup = "export SET_UP_ON=$(git branch --show-current)";
  const world = await createWorld({ plays, config: { setup, agents: { setUpAheadAfter: 0 } } });
  const engine = direct(world);
  await engine.run("Soil");

  expect((await engine.run("Look")).state).toBe("done");
  expect(world.heard("t2")).toContain("set up on pitwall-ahead, now on pitwall/t2-look\nREADME.md");
  expect(world.heard("t2")).not.toContain("left-behind");
  expect((await world.events("t2")).filter(({ type }) => type === "setup.finished")).toHaveLength(1);

  world.commit({ "source.txt": "new\n" });
  await engine.run("Look");
  expect(world.heard("t3")).toContain("set up on pitwall/t3-look,");
});

test("a detected set-up serves later commits, until one changes the dependencies", async () => {
  const manifest = (version) => JSON.stringify({ version, dependencies: { part: "file:part" } });
  const world = await createWorld({
    plays: {
      Look: [
        bash("ls node_modules *.js; git status --short; git reflog | grep -c 'from pitwall-ahead'"),
        say("Done."),
      ],
    },
    files: {
      "package.json": manifest("1.0.0"),
      "part/package.json": "{}",
      ".npmrc": "audit=false\nupdate-notifier=false\n",
    },
    config: { agents: { setUpAheadAfter: 0 } },
  });
  const engine = direct(world);
  await engine.run("Look");

  world.commit({ "later.js": "\n" });
  await engine.run("Look");
  expect(world.heard("t2")).toMatch(/later\.js\s+node_modules:\s+part\s+1\b/);

  world.commit({ "package.json": manifest("2.0.0") });
  await engine.run("Look");
  expect(world.heard("t3")).toMatch(/node_modules:\s+part\s+0\b/);
});

test("an install that builds the project serves no later commit", async () => {
  const world = await createWorld({
    plays: { Look: [bash("cat node_modules/built"), say("Done.")] },
    files: {
      "package.json": JSON.stringify({
        dependencies: { part: "file:part" },
        scripts: { postinstall: "cp source node_modules/built" },
      }),
      "part/package.json": "{}",
      source: "old\n",
      ".npmrc": "audit=false\nupdate-notifier=false\n",
    },
    config: { agents: { setUpAheadAfter: 0 } },
  });
  const engine = direct(world);
  await engine.run("Look");
  world.commit({ source: "new\n" });
  await engine.run("Look");
  expect([world.heard("t1"), world.heard("t2")]).toEqual(["old\n", "new\n"]);
});

describe("an install is copied", () => {
  const STAMP = "mkdir -p node_modules && echo $RANDOM$RANDOM$RANDOM > node_modules/stamp";
  const LOOK = "cat node_modules/stamp; git branch --format='%(refname:short)'; git status --short";

  /** Two workspaces have the same stamp only if they come from the same run of the install. */
  async function stamping(postinstall = STAMP, backend = "bubblewrap") {
    const world = await createWorld({
      backend,
      plays: {
        Look: [bash(`${LOOK}; echo soiled >> node_modules/stamp`), say("Done.")],
        Trace: [bash("git config user.email; grep -rs t1-look .git/logs .git/config; :"), say("Done.")],
      },
      files: {
        "package.json": JSON.stringify({ scripts: { postinstall: "bash install.sh" } }),
        "install.sh": postinstall,
      },
      config: {
        setup: "npm install --no-package-lock",
        sandbox: { image: "pitwall:base" },
        agents: { setUpAheadAfter: 0 },
      },
    });
    const workspaces = path.join(world.home, "sandboxes", "workspaces");
    return { world, workspaces, engine: direct(world), stampOf: (task) => world.heard(task).split("\n")[0] };
  }

  test.for(backends.filter((backend) => ["bubblewrap", "docker"].includes(backend)))(
    "on %s for every task that follows, as it was before the first agent came",
    async (backend) => {
      const { world, engine, stampOf } = await stamping(STAMP, backend);
      await engine.run("Look");
      await Promise.all([engine.run("Look"), engine.run("Look"), engine.run("Look")]);
      for (const task of ["t1", "t2", "t3", "t4"]) {
        expect(world.heard(task)).toBe(`${stampOf("t1")}\npitwall/${task}-look\n`);
      }
      expect(stampOf("t1")).toMatch(/^\d+$/);
    },
  );

  test.for([
    ["touch ~/browser", false],
    ["echo color=always >> ~/.config/pnpm/rc", false],
    ["mkdir -p ~/.config/go/telemetry", true],
  ])("unless the home folder, which no copy has, is needed: %s", async ([command, isCopied]) => {
    const { engine, stampOf } = await stamping(`${STAMP}; ${command}`);
    await engine.run("Look");
    await engine.run("Look");
    expect(stampOf("t2")).toMatch(/^\d+$/);
    expect(stampOf("t2") === stampOf("t1")).toBe(isCopied);
  });

  test("under the person's name of the day, with no trace of the first task", async () => {
    const { world, engine } = await stamping();
    await engine.run("Look");
    world.git("config", "user.email", "work@example.com");
    await engine.run("Trace");
    expect(world.heard("t2")).toBe("work@example.com\n");
  });

  test("for each project, while tasks of two take turns", async () => {
    const { world, engine, stampOf } = await stamping();
    const repo = path.join(world.folder, "other");
    cpSync(world.repo, repo, { recursive: true });
    const other = direct({ ...world, repo });
    for (const project of [engine, other, engine, other]) await project.run("Look");
    expect([stampOf("t3"), stampOf("t4")]).toEqual([stampOf("t1"), stampOf("t2")]);
    expect(stampOf("t2")).toMatch(/^\d+$/);
    expect(stampOf("t2")).not.toBe(stampOf("t1"));
  });

  test("for the three projects that were set up last", async () => {
    const { world, engine, stampOf } = await stamping();
    const [second, third, fourth] = ["second", "third", "fourth"].map((name) => {
      const repo = path.join(world.folder, name);
      cpSync(world.repo, repo, { recursive: true });
      return direct({ ...world, repo });
    });
    for (const project of [engine, second, third, fourth, second, engine]) await project.run("Look");
    expect(stampOf("t5")).toBe(stampOf("t2"));
    expect(stampOf("t6")).toMatch(/^\d+$/);
    expect(stampOf("t6")).not.toBe(stampOf("t1"));
  });

  test.for([
    ["task.diff", {}, true],
    ["shell.attach", { cols: 80, rows: 24 }, false],
  ])(
    "while the person only looks, and not once they are in the shell: %s",
    async ([command, params, isCopied]) => {
      const waits = `if git branch | grep t1; then touch began; until [ -e go ]; do sleep 0.05; done; rm began go; fi`;
      const { world, workspaces, engine, stampOf } = await stamping(`${STAMP}; ${waits}`);
      await engine.start("Look");
      const isFirst = (name) => readdirSync(path.join(workspaces, name)).includes("began");
      const first = await eventually(() => path.join(workspaces, readdirSync(workspaces).find(isFirst)));
      await engine.request(command, { task: "t1", ...params });
      writeFiles(first, { go: "" });
      await engine.wait("t1");
      await engine.run("Look");
      expect(world.heard("t2")).toMatch(/^\d+\npitwall\/t2-look\n$/);
      expect(stampOf("t2") === stampOf("t1")).toBe(isCopied);
    },
  );

  test("and the copies that a killed engine held are removed by the next", async () => {
    const { world, workspaces, engine } = await stamping();
    await engine.run("Look");
    const onBranch = (name) => {
      const head = path.join(workspaces, name, ".git", "HEAD");
      return existsSync(head) ? [readFileSync(head, "utf8").replace("ref: refs/heads/", "").trim()] : [];
    };
    const branches = () => readdirSync(workspaces).flatMap(onBranch).sort();
    await eventually(() => expect(branches()).toEqual(["pitwall-ahead", "pitwall-ahead", "pitwall/t1-look"]));
    await world.killEngine();
    await engine.wait("t1");
    expect(readdirSync(workspaces)).toEqual([
      (await world.events("t1")).find(({ type }) => type === "workspace.assigned").name,
    ]);
  });
});
