import { execFileSync, spawnSync } from "node:child_process";
import { readdirSync, symlinkSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { openSandbox } from "../../src/sandbox/open.ts";
import { chooseBackend } from "../../src/sandbox/registry.ts";
import { isOlder } from "../../src/sandbox/versions.ts";
import { specFor } from "../sandbox/spec.ts";
import { createWorld, PROGRAM, scratchFolder } from "../support/world.ts";
import { pathWith } from "./programs.ts";

const real = (name) => execFileSync("sh", ["-c", `command -v ${name}`], { encoding: "utf8" }).trim();
const hostWith = (PATH) => ({ folder: scratchFolder(), env: { PATH }, dockerWorkspaces: "auto" });

/** These only say that they are old. */
const OLD_BASH = `case "$3" in 'echo "$BASH_VERSION"') echo '3.2.57(1)-release' ;; *) exec ${real("bash")} "$@" ;; esac`;
const oldGit = (version) =>
  `case "$*" in *version) echo git version ${version} ;; *) exec ${real("git")} "$@" ;; esac`;

test.each([
  ["git version 2.9.5", "2.34", true],
  ["git version 2.34.1", "2.34", false],
  ["git version 2.39.5 (Apple Git-154)", "2.34", false],
  ["git version 3.0.0", "2.34", false],
  ["4.3.48(1)-release", "4.4", true],
  ["", "4.4", false],
])("%j is older than %s: %s", (version, than, expected) => expect(isOlder(version, than)).toBe(expected));

test.each([
  [
    "bash 3.2",
    { bash: OLD_BASH },
    "sandbox",
    /bash is bash 3\.2, and pitwall needs 4\.4 or later\s+Install bash/,
  ],
  [
    "git 2.30",
    { git: oldGit("2.30.2") },
    "git",
    /needs git 2\.34 or later, and this is git version 2\.30\.2\. Install/,
  ],
])("%s is named by doctor, and no task starts", async (_, programs, name, message) => {
  const world = await createWorld();
  const env = { PATH: pathWith(programs), PITWALL_SANDBOX: "none" };
  const { checks } = JSON.parse((await world.pitwall(["doctor", "--json"], { env })).stdout);
  expect(checks).toContainEqual({ name, status: "problem", detail: expect.stringMatching(message) });
  expect(await world.pitwall(["run", "x"], { env })).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(message),
  });
  expect(world.requests()).toEqual([]);
});

test("without a sandbox, each missing tool and option is named", async () => {
  const bin = scratchFolder();
  await expect(chooseBackend("none", hostWith(bin))).rejects.toThrow(/bash is not on PATH\s+Install bash/);
  for (const name of readdirSync("/usr/bin").filter((name) => !["awk", "find", "perl"].includes(name)))
    symlinkSync(path.join("/usr/bin", name), path.join(bin, name));
  await expect(chooseBackend("none", hostWith(pathWith({ readlink: "exit 1" }, bin)))).rejects.toThrow(
    /need awk, find, readlink -f, which this PATH lacks\s+Install/,
  );
});

test("a sandbox whose git is too old does not open", async () => {
  const backend = await chooseBackend("none", hostWith(pathWith({ git: oldGit("2.20.1") })));
  await expect(openSandbox(backend, specFor(), { onProgress() {} })).rejects.toThrow(
    "The sandbox has git 2.20. Use an image with git 2.27 or later",
  );
});

test.each([
  [
    'process.versions, "node", { value: "20.18.1" }',
    /needs Node 20\.19 or later, and .* is 20\.18\.1\. Put a newer/,
  ],
  ['process, "platform", { value: "win32" }', /does not run on Windows itself.*WSL 2/],
])("the command itself refuses with %s", (property, message) => {
  const pretence = `data:text/javascript,Object.defineProperty(${property})`;
  const ran = spawnSync(process.execPath, ["--import", pretence, PROGRAM, "doctor"], { encoding: "utf8" });
  expect(ran).toMatchObject({ status: 2, stderr: expect.stringMatching(message) });
});
