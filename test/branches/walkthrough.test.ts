import { execFile } from "node:child_process";
import { cpSync, existsSync, readFileSync } from "node:fs";
import path from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { assetPath } from "../../src/assets.ts";
import { bash, call, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld, eventually, PROGRAM } from "../support/world.ts";
import { addGitHub } from "./github.ts";

const PLAY = [
  call("read", { path: "lib/time.sh" }),
  say("Bash takes 08 for an octal number."),
  bash(
    "sed -i 's/+ seconds/+ 10#$seconds/; s/+ millis/+ 10#$millis/' lib/time.sh; echo 'echo $((08))' > probe.sh",
  ),
  say("Seconds and milliseconds are read as decimal."),
  say("Your test passes too."),
  bash("sed -i '4a\\  # Without 10#, a leading zero means octal.' lib/time.sh"),
  say("A comment explains the prefix."),
];

test("the commands of the walk-through take a bug from a question to a merged pull request", async () => {
  const world = await createWorld({ files: null, plays: { "1:08.500": PLAY } });
  cpSync(assetPath("sample"), world.repo, { recursive: true });
  world.commit({}, "Start");
  const hub = await addGitHub(world);
  const page = readFileSync(assetPath("docs", "walkthrough.md"), "utf8");
  const steps = [...page.matchAll(/^```sh\n([^]*?)^```/gm)].map(([, commands]) => commands);
  async function nextStep() {
    const script = `node=$1 program=$2; pitwall() { "$node" "$program" "$@"; }\n${steps.shift()}`;
    const args = ["-ec", script, "-", process.execPath, PROGRAM];
    return (await promisify(execFile)("sh", args, { cwd: world.repo, env: world.env })).stdout;
  }

  expect(await nextStep()).toBe("Bash takes 08 for an octal number.\n");
  expect(await nextStep()).toMatch(/done, verified/);
  expect(await nextStep()).toMatch(/probe\.sh[^]*done, verified[^]*\+ {2}echo .*10#\$seconds.*\n }\n$/);
  expect(await nextStep()).toMatch(/Your edits to 1 file[^]*done, verified/);
  expect(await nextStep()).toMatch(/^Opened .*pull\/1/);
  const { folder } = await direct(world).request("editor.open", { task: "t1" });

  hub.push("main", "echo 'Spa is next.' >> README.md", "Name the next race");
  const asked = world.requests().length;
  expect(await nextStep()).toMatch(/1 commit behind origin\/main[^]*done, verified/);
  expect(world.requests().length).toBe(asked);

  hub.threads.push({ path: "lib/time.sh", line: 5, said: ["What is 10# for?"] });
  expect(await nextStep()).toContain("A comment explains the prefix.");
  expect(hub.git("log", "--format=%s", "fix/octal-laps").split("\n")).toEqual([
    ...["Answer the review of #1", "Edit by hand", "Read lap times as decimal"],
    ...["Name the next race", "Start"],
  ]);

  expect(await nextStep()).toMatch(/No open tasks[^]*t1/);
  expect([steps, hub.pulls[0].state, world.git("rev-list", "--count", "HEAD")]).toEqual([[], "closed", "3"]);
  expect(world.read(path.join("test", "time.sh"))).toContain("seconds of 09");
  await eventually(() => expect(existsSync(folder)).toBe(false));
});
