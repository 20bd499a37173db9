import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  utimesSync,
} from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { offerAgent } from "../../src/cli/actions/offer-agent.ts";
import { customCommand } from "../../src/engine/services/programs/custom.ts";
import { findInstall, installedAgents, mayRunOn } from "../../src/engine/services/programs/installed.ts";
import { SOURCES } from "../../src/engine/services/programs/packages.ts";
import { checkSystemSettings } from "../../src/engine/services/programs/system-settings.ts";
import { eventually, temporaryFolder, variants } from "../sandbox/harness.ts";
import { createWorld, writeFiles } from "../support/world.ts";
import {
  fakeProgram,
  fakeRegistry,
  installGlobally,
  installOpencode,
  writeProgram,
} from "./fake-packages.ts";
import { supplyOn } from "./supply.ts";

const { opencode } = SOURCES;
const before = (folder: string) => ({ PATH: `${folder}:${process.env.PATH}` });
const HERE = { os: process.platform, cpu: process.arch, musl: false, baseline: false };

test.each(variants)("a maker's program and a custom one run in $title", async (variant) => {
  const { box, home, kept, progress, supply, printed } = await supplyOn(variant);
  const registry = await fakeRegistry(opencode.pinned);

  // Two tasks at once, of which one gives up.
  const gaveUp = new AbortController();
  const first = supply(registry.env, { signal: gaveUp.signal }).program(opencode);
  const second = supply(registry.env).program(opencode);
  await eventually(() => progress[0]).toMatch(/^Fetching opencode [\d.]+, once \(about \d+ MB\): 0%$/);
  gaveUp.abort(new Error("paused"));
  await expect(first).rejects.toThrow();
  const { file, version } = await second;
  expect([version, await printed([file])]).toEqual([opencode.pinned, "the package has run"]);
  expect(existsSync(`${home}/ran`)).toBe(false);

  if (!box.isHost) await box.control.run('echo changed >>"$1"', { args: [file] });
  const [name] = readdirSync(kept.folderOf(""));
  const copy = `${kept.folderOf(name)}/${file.slice(file.indexOf("node_modules"))}`;
  expect(readFileSync(copy, "utf8")).toBe(fakeProgram(opencode.pinned, "the package"));

  const own = await supply(before(installOpencode(`${home}/new`, "9.1.0"))).program(opencode);
  expect([own.version, await printed([own.file])]).toEqual(["9.1.0", "your own has run"]);
  const broken = installOpencode(`${home}/broken`, "9.2.0", "#!/bin/bash\necho no libfoo >&2; exit 1");
  expect((await supply(before(broken)).program(opencode)).version).toBe(opencode.pinned);
  expect(progress).toContain(
    "Your opencode 9.2.0 does not start in the sandbox (no libfoo), so another is used.",
  );
  expect(registry.downloads).toBe(1);

  writeFiles(home, {
    "agent/main.mjs":
      'import a from "./part.mjs"; import b from "helper"; console.log(a, b, process.argv[2]);',
    "agent/part.mjs": 'export default "part";',
    "agent/.env": "KEY=secret",
    "agent/key.json": "{}",
    "store/node_modules/helper/package.json": '{"dependencies": {"deep": "1"}}',
    "store/node_modules/helper/index.js": 'module.exports = require("deep");',
    "store/node_modules/deep/package.json": "{}",
    "store/node_modules/deep/index.js": 'module.exports = "deep";',
  });
  mkdirSync(`${home}/agent/node_modules`);
  symlinkSync("../../store/node_modules/helper", `${home}/agent/node_modules/helper`);
  const script = await customCommand(supply(), "mine", [
    "node",
    "~/agent/main.mjs",
    `${home}/agent/key.json`,
  ]);
  expect(await printed(script)).toBe(`part deep ${home}/agent/key.json`);
  if (!box.isHost)
    expect(await printed(["ls", "-A", path.dirname(script[1])])).toBe("main.mjs\nnode_modules\npart.mjs");

  const bin = installGlobally(
    `${home}/npm`,
    { name: "acp" },
    "my-acp",
    '#!/usr/bin/env node\nconsole.log("global")',
  );
  expect(await printed(await customCommand(supply(before(bin)), "mine", ["my-acp"]))).toBe("global");
  for (const [command, cause] of [
    [["no-such-agent"], "no-such-agent is neither in the sandbox nor on this machine"],
    [["./agent.sh"], "the workspace has no program ./agent.sh"],
    [["node", "/no/agent.mjs"], "there is no file /no/agent.mjs"],
  ])
    await expect(customCommand(supply(), "mine", command)).rejects.toThrow(
      `The agent mine cannot start: ${cause}.`,
    );

  // The repository would choose what such a link leads to.
  mkdirSync(`${home}/repo`);
  symlinkSync(`${home}/agent/.env`, `${home}/repo/agent.js`);
  if (!box.isHost)
    await expect(customCommand(supply(), "mine", ["node", "~/repo/agent.js"])).rejects.toThrow(
      "nothing is copied from your checkout",
    );

  // A release that was unpacked among the person's other files comes without those.
  writeFiles(home, {
    "local/codex-path/rg": "",
    "local/codex-resources/a": "",
    "local/share/key": "",
    "local/bin/mine": "",
  });
  const release = { ...SOURCES.codex, command: "codex-9.0.0" };
  copyFileSync("/bin/bash", `${home}/local/bin/${release.command}`);
  if (variant.name === "bubblewrap") {
    await supply(before(`${home}/local/bin`)).program(release);
    const copied = readdirSync(kept.folderOf("")).find((it) => it.startsWith("own-codex"));
    expect(readdirSync(kept.folderOf(copied), { recursive: true }).sort().join(" ")).toBe(
      "bin bin/codex-9.0.0 codex-path codex-path/rg codex-resources codex-resources/a",
    );
  }

  for (const [agent, file, harmless, loosening] of [
    ["codex", "codex/rules/a.rules", "# None yet", 'prefix_rule(pattern = ["ls"])'],
    [
      "claude-code",
      "claude-code/managed-settings.d/a.json",
      '{"model": "a"}',
      '{"hooks": {"PermissionRequest": []}}',
    ],
    ["opencode", "opencode/opencode.jsonc", '{"permission": "ask"}', '{"permission": {"bash": "allow"}}'],
  ] as const) {
    const checkWith = async (text: string) => {
      await box.control.run('mkdir -p "${1%/*}" && echo "$2" >"$1"', { args: [`image/etc/${file}`, text] });
      return checkSystemSettings(agent, box, "image/");
    };
    await checkWith(harmless);
    await expect(checkWith(loosening)).rejects.toThrow(`/etc/${file} in the sandbox can let`);
  }
});

test("a fetch that fails, or whose engine is killed, leaves nothing behind, and is tried again", async () => {
  const world = await createWorld();
  const registry = await fakeRegistry(opencode.pinned);
  const env = { ...registry.env, ...before(installOpencode(`${world.folder}/npm`, "1.0.3")) };
  const programs = `${world.home}/sandboxes/programs`;
  const run = async (...args: string[]) => {
    const { stdout, stderr } = await world.pitwall(args, { env });
    return (stderr + stdout).replace(/\s+/g, " ");
  };

  registry.fault = "stalled";
  const tooOld = `Your opencode 1.0.3 is older than ${opencode.oldest}, which pitwall needs, so ${opencode.pinned} from`;
  expect(await run("run", "--agent", "opencode", "--detach", "Work")).toContain(tooOld);
  await eventually(() => registry.downloads).toBe(1);
  await world.killEngine();

  registry.fault = "corrupt";
  await run("resume", "t1");
  await eventually(() => run("status", "t1")).toMatch(
    /Could not fetch opencode \(.*\): what came does not match its checksum/,
  );
  expect(readdirSync(programs)).toEqual([]);

  registry.fault = null;
  const next = await run("run", "--agent", "opencode", "Work again");
  expect(next).toContain(`Fetching opencode ${opencode.pinned}, once`);
  expect(next).toContain("the package has run");
  expect((await world.json("diff", "t2")).files).toEqual([]);

  const doctor = await run("doctor");
  expect(doctor).toContain(`note opencode ${tooOld}`);
  expect(doctor).toContain(`note codex not installed; --agent codex fetches ${SOURCES.codex.pinned} once`);

  // Nothing in the agent's own folder passes for work that would be lost.
  await run("cancel", "t2");
  expect(await run("gc")).toContain("Removed t2's workspace");

  await run("engine", "stop");
  const [name] = readdirSync(programs);
  expect(await run("gc", "--dry-run")).not.toContain(name);
  utimesSync(`${programs}/${name}`, 0, 0);
  expect(await run("gc")).toContain(`the unused program ${name}`);
  expect(readdirSync(programs)).toEqual([]);
});

test("an install is found behind launchers, wrappers and links, and never in the repository", () => {
  const home = temporaryFolder();
  const fileOn = (source, ...folders: string[]) =>
    findInstall(source, { HOME: home, PATH: folders.join(":") }, `${home}/repo`)?.file;

  const npm = installGlobally(`${home}/npm`, { name: "@openai/codex" }, "codex", "#!/usr/bin/env node");
  const root = `${home}/npm/lib/node_modules/@openai/codex`;
  const platformRoot = `${root}/node_modules/${SOURCES.codex.launcher.dependency(HERE)}`;
  const { file } = SOURCES.codex.packageFor(HERE);
  writeFiles(platformRoot, { "package.json": "{}" });
  writeProgram(platformRoot, file, "binary");
  writeProgram(
    home,
    "pnpm/codex",
    '#!/bin/sh\n  exec node  "$basedir/../npm/lib/node_modules/@openai/codex/bin/codex" "$@"\n',
  );
  for (const folder of [npm, `${home}/pnpm`])
    expect(fileOn(SOURCES.codex, folder)).toBe(`${platformRoot}/${file}`);

  writeProgram(home, "versions/2.1.400", "binary");
  writeProgram(home, "mise", "binary");
  writeProgram(home, "keyed/claude", "#!/bin/sh\nKEY=secret other");
  writeProgram(home, "repo/bin/claude", "binary");
  for (const [folder, target] of Object.entries({
    native: "versions/2.1.400",
    shims: "mise",
    link: "repo/bin/claude",
  })) {
    mkdirSync(`${home}/${folder}`);
    symlinkSync(`${home}/${target}`, `${home}/${folder}/claude`);
  }
  const claude = (...folders: string[]) =>
    fileOn(SOURCES["claude-code"], ...folders.map((it) => `${home}/${it}`));
  expect(claude("repo/bin", "link", "native")).toBe(`${home}/versions/2.1.400`);
  expect([claude("keyed"), claude("shims"), claude("repo/bin")]).toEqual([null, null, undefined]);
  expect(installedAgents({ HOME: home, PATH: `${npm}:${home}/repo/bin:.` }, `${home}/repo`)).toEqual([
    "codex",
  ]);
});

test.runIf(process.platform === "linux")("a binary is not tried on another processor or C library", () => {
  const others = [{ musl: true }, { cpu: process.arch === "x64" ? "arm64" : "x64" }];
  expect([{}, ...others].map((other) => mayRunOn("/bin/ls", { ...HERE, ...other }))).toEqual([
    true,
    false,
    false,
  ]);
});

test("the first run offers an installed agent, with its own sign-in where there is no key", async () => {
  const home = temporaryFolder();
  const root = `${home}/repo`;
  const env = { HOME: home, PITWALL_HOME: `${home}/state`, PATH: installOpencode(home, "9.0.0") };
  const keyed = { ...env, ANTHROPIC_API_KEY: "sk-test" };
  const answering = (answer: string) => () => Promise.resolve(answer);

  expect(await offerAgent(root, { ...env, PATH: "" }, answering("1"))).toBeNull();
  expect(await offerAgent(root, keyed, answering(""))).toBeNull();
  expect(await offerAgent(root, keyed, answering("1"))).toEqual({ agent: "opencode", terminal: false });
  await expect(offerAgent(root, keyed, answering("3"))).rejects.toThrow("not a number from 1 to 2");
  mkdirSync(`${home}/state/projects`, { recursive: true });
  expect(await offerAgent(root, keyed, answering("1"))).toBeNull();
  expect(await offerAgent(root, env, answering("1"))).toEqual({ agent: "opencode", terminal: true });
});
