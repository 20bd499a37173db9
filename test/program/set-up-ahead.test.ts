import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld } from "../support/world.ts";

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
