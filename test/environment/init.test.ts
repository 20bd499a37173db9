import { existsSync, lstatSync, readFileSync, symlinkSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { readConfig } from "../../src/engine/base/config/file.ts";
import { loadSettings } from "../../src/engine/services/settings.ts";
import { bash, say } from "../../src/standin/script.ts";
import { openTerminal } from "../support/terminal.ts";
import { createWorld, writeFiles } from "../support/world.ts";

async function project() {
  const world = await createWorld({
    files: {
      "package.json": '{ "dependencies": { "a": "1" }, "scripts": { "test": "node --test" } }',
      "a.test.js": "",
      "package-lock.json": "{}",
      "compose.yaml": "services: { cache: { image: redis } }",
      ".gitignore": ".env*\n",
    },
  });
  writeFiles(world.repo, { ".env": "A=1", ".env.production": "A=2" });
  return world;
}

test("init writes a config that can be read, says how to include .env, and starts no engine", async () => {
  const world = await project();
  const { code, stdout, stderr } = await world.pitwall(["init"]);
  expect([code, stdout]).toEqual([0, expect.stringContaining("Node (npm)")]);
  expect(stderr).toMatch(/git ignores \.env, .*\.worktreeinclude/);
  expect(readConfig(path.join(world.repo, "agent.config.json")).values).toEqual({
    setup: "npm ci",
    check: "npm test",
    sandbox: { image: "pitwall:node" },
    services: { cache: { image: "redis", ports: [6379] } },
  });
  expect(existsSync(path.join(world.repo, ".worktreeinclude"))).toBe(false);
  expect(await world.json("engine", "status")).toMatchObject({ running: false });
});

test.each(["PASSWORD=${PASSWORD}", "PASSWORD"])(
  "with %s from .env, no service is written, and all are still detected",
  async (variable) => {
    const world = await project();
    writeFiles(world.repo, {
      ".env": "PASSWORD=hush-hush",
      "compose.yaml": `services: { cache: { image: redis }, db: { image: postgres, environment: ["${variable}"] } }`,
    });
    expect((await world.pitwall(["init"])).code).toBe(0);
    expect(world.read("agent.config.json")).not.toContain("hush");
    expect(world.read("agent.config.json")).toMatch(/\/\/ "services" is left out.* db\./);
    const { services } = await loadSettings(path.join(world.home, "agent.config.json"), world.repo, null, {});
    expect(services).toMatchObject([{ name: "cache" }, { name: "db", env: { PASSWORD: "hush-hush" } }]);
  },
);

test("the project's virtual environment is active in a fresh shell", async () => {
  const make =
    "mkdir -p .venv/bin; echo 'echo from-the-venv' > .venv/bin/tool; chmod +x .venv/bin/tool; exit";
  const world = await createWorld({ plays: { Look: [bash(make), bash("cd /; tool"), say("Done.")] } });
  await world.json("run", "Look", "--approvals", "auto");
  expect(world.heard()).toContain("from-the-venv");
});

test("only --force replaces a config, and never through a link", async () => {
  const world = await project();
  const [config, other] = [path.join(world.repo, "agent.config.json"), path.join(world.folder, "other")];
  writeFiles(world.folder, { other: "{}" });
  symlinkSync(other, config);
  expect(await world.pitwall(["init"])).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("--force"),
  });
  expect(lstatSync(config).isSymbolicLink()).toBe(true);
  expect((await world.pitwall(["init", "--force"])).code).toBe(0);
  expect([lstatSync(config).isFile(), readFileSync(other, "utf8")]).toEqual([true, "{}"]);
});

test("--yes adds to the list once, in its own line ends", async () => {
  const world = await project();
  writeFiles(world.repo, { ".worktreeinclude": "# mine\r\n*.key" });
  for (const flags of [[], ["--force"]])
    expect(await world.json("init", "--yes", ...flags)).toMatchObject({ included: [".env"] });
  expect(world.read(".worktreeinclude")).toBe("# mine\r\n*.key\r\n/.env\r\n");
});

test("on a terminal, init asks", async () => {
  const world = await project();
  const terminal = openTerminal(world, ["init"], { cols: 160, rows: 24 });
  await terminal.see("[y/N]");
  terminal.press("y\r");
  await terminal.see("[exit 0]");
  expect(world.read(".worktreeinclude")).toBe("/.env\n");
});

test("an agent that leaves a nested repository is told, and its mended work is delivered", async () => {
  const nest =
    "git init -q app; touch app/x; git -C app add x; git -C app -c user.name=A -c user.email=a@b commit -qm X";
  const world = await createWorld({
    plays: { Nest: [bash(nest), say("Done."), bash("rm -rf app/.git"), say("Mended.")] },
  });
  const task = await world.json("run", "Nest", "--approvals", "auto");
  expect(task).toMatchObject({ state: "done", result: "Done.\n\nMended." });
  expect(world.git("diff", "--name-only", "main", task.branch)).toBe("app/x");
});
