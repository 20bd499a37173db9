import { chmodSync, readdirSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { availableBackends } from "../sandbox/available.ts";
import { direct } from "../support/direct.ts";
import { createWorld, eventually } from "../support/world.ts";

const backends = (await availableBackends()).filter((name) => ["bubblewrap", "docker"].includes(name));

/** Two workspaces have the same stamp only if they come from the same run of this install. */
const PIP = `#!/bin/bash
mkdir -p env/lib && echo $RANDOM$RANDOM$RANDOM > env/lib/stamp && cat deps/base.pip > env/lib/version\n`;
const CHECK = `echo "saw $(cat env/lib/stamp env/lib/version | xargs) $ACTIVE $CI:" $(ls src) $(git status -s) $(git tag) $(git branch --show-current); echo soiled >> env/lib/stamp`;
const edit = (command) => [bash(`${command}; echo soiled >> env/lib/stamp`), say("Done.")];

async function installing({ backend = "bubblewrap", pip = PIP, files = {}, sandbox = {} }) {
  const world = await createWorld({
    backend,
    plays: {
      Add: edit("touch src/$(git branch --show-current | cut -c 9-10)"),
      Rename: edit("mv src/old src/new"),
      Upgrade: edit("echo 2 > deps/base.pip"),
    },
    files: {
      ".gitignore": "env/lib\n",
      "env/bin/pip": pip,
      "env/bin/activate": "export ACTIVE=active PATH=$PWD/env/bin:$PATH\n",
      "deps/base.pip": "1\n",
      "src/old": "",
      ...files,
    },
    config: {
      setup: ". env/bin/activate && pip install -r deps/base.pip",
      sandbox: { image: "pitwall:base", ...sandbox },
      agents: { setUpAheadAfter: 0 },
    },
  });
  chmodSync(path.join(world.repo, "env/bin/pip"), 0o755);
  world.commit({});
  const engine = direct(world);
  const run = async (goal) => {
    const { id, verified } = await engine.run(goal, { check: CHECK });
    expect(verified).toBe(true);
    const [{ output }] = await engine.request("task.checks", { task: id });
    return sawIn(output);
  };
  return { world, engine, run };
}

function sawIn(output) {
  const [, stamp, rest] = /^saw (\d+) (.*)$/m.exec(output) ?? [];
  return { stamp, rest };
}

test.for(backends)(
  "on %s, checks start from copies of one install that nobody has changed, until the work changes what it read",
  async (backend) => {
    const { world, engine, run } = await installing({ backend });
    const { stamp, rest } = await run("Add");
    expect(rest).toBe("1 active true: old t1 pitwall/t1-add");
    world.git("tag", "--annotate", "--message", "First", "v1");
    expect(await run("Rename")).toEqual({ stamp, rest: "1 active true: new v1 pitwall/t2-rename" });

    const upgraded = await run("Upgrade");
    expect(upgraded.rest).toBe("2 active true: old v1 pitwall/t3-upgrade");
    expect(upgraded.stamp).not.toBe(stamp);

    for (const task of ["t1", "t2"]) await engine.request("task.land", { task });
    const landing = (await world.events("t2")).findLast(({ type }) => type === "check.finished");
    expect(sawIn(landing.content)).toEqual({ stamp, rest: "1 active true: new t1 v1 pitwall/t2-rename" });

    // The tasks' template, and the checks' with two spares.
    const workspaces = path.join(world.home, "sandboxes", "workspaces");
    const copies = () => readdirSync(workspaces).filter((name) => /^(seed|check)-/.test(name));
    if (backend !== "bubblewrap") return;
    await eventually(() => expect(copies()).toHaveLength(4));
    const { removed } = await engine.request("gc", {});
    expect(removed.map(({ what }) => what)).toContain(`the prepared copies for checks of ${world.repo}`);
    expect(copies()).toHaveLength(1);
    await engine.run("Add", { check: CHECK });
    await eventually(() => expect(copies().length).toBeGreaterThan(1));
    await world.killEngine();
    await engine.wait("t3");
    expect(copies()).toEqual([]);
  },
);

test.for([
  ["runs a script of the project's", { files: { "package.json": '{"scripts":{"prepare":"tsc"}}' } }],
  ["leaves it unknown what it has read", { pip: `${PIP}rm -f README`, files: { README: "" } }],
  ["asks git for a version", { pip: `${PIP}git describe --always` }],
  ["copies a local package", { pip: `${PIP}echo '{"dir_info": {}}' > env/lib/direct_url.json` }],
  ["links a local package's files", { files: { "pnpm-lock.yaml": "resolution: {type: directory}\n" } }],
  [
    "asks git for a version beside its hooks",
    {
      pip: `${PIP}cat package.json pyproject.toml; git describe --always`,
      files: { "package.json": '{"scripts":{"prepare":"husky"}}', "pyproject.toml": "" },
    },
  ],
])("an install that %s is run for each check", async ([, project]) => {
  const { run } = await installing(project);
  expect((await run("Add")).stamp).not.toBe((await run("Add")).stamp);
});

test("an install that writes to the home folder is run ahead, and a uv that it put there is copied", async () => {
  const keeps = (file) =>
    `${PIP}mkdir -p ~/${file} && ln -sf ~/${file}/version env/lib/ && echo 7 > ~/${file}/version`;
  for (const [folder, isCopied] of [
    ["browser", false],
    [".uv", true],
  ]) {
    const { run } = await installing({ pip: keeps(folder) });
    const [first, second] = [await run("Add"), await run("Add")];
    expect(second.rest).toBe("7 active true: old t2 pitwall/t2-add");
    expect(first.stamp === second.stamp).toBe(isCopied);
  }
});
