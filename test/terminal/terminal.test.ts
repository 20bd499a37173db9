import { existsSync, readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { eventually, KEY, writeFiles } from "../support/world.ts";
import { NO_KEY, terminalWorld } from "./support.ts";

test("the program starts with the goal after the set-up, hears of a failed check, and its work is verified", async () => {
  const world = await terminalWorld({
    config: { setup: "touch /tmp/set-up" },
    files: { "check.sh": "test -e fixed || { printf 'mend it \\140touch fixed\\140'; exit 1; }\n" },
  });
  const goal = "/exit \x1b[201~`ls /tmp/set-up > a.txt; env | grep ANTHROPIC > env.txt`";
  const args = ["run", goal, "--agent", "claude-code", "--terminal", "--check", "sh check.sh"];
  const { code, stdout, stderr } = await world.pitwall(args);
  expect(code).toBe(3);
  expect(stderr).toMatch(/approvals do not apply[^]*can read the sign-in[^]*terms decide[^]*Started t1/);
  expect(stdout).toMatch(/your turn[^]*Claude Code is quiet/);
  const diff = await world.diff();
  expect(diff).toContain("+Task: /exit \\x1b[201~`ls");
  expect(diff).toContain("+/tmp/set-up");
  expect(diff).toContain("+ANTHROPIC_BASE_URL=http://127.0.0.1:");
  expect(diff).not.toContain(KEY);

  expect(await world.json("finish", "t1")).toMatchObject({ state: "done", verified: true, kind: "terminal" });
  await world.pitwall(["land", "t1"]);
  expect(world.read("heard.txt")).toContain("Message: <pitwall>\nThe check failed");
  const why = async (file) => (await world.pitwall(["why", `${file}:1`])).stdout;
  expect(await why("a.txt")).toMatch(/claude-code[^]*turn +1/);
});

test("only the sign-in is shared, however it is written, and only among that agent's own sandboxes", async () => {
  const look = "cat /run/sign-in/.credentials.json";
  const world = await terminalWorld({
    config: { setup: "cp /run/sign-in/.credentials.json /cache/copy || true" },
    plays: { Look: [bash(`${look}; ls -a /run/sign-in; cat /cache/copy`), say("Looked.")] },
  });
  const folder = path.join(world.home, "sandboxes", "sign-ins", "claude-code");
  const own = "$OWN/.credentials.json";
  const until = (word) => `until grep -qs ${word} ${own}; do sleep 0.1; done`;
  const first = `\`echo token-1 > ${own}; touch $OWN/hook; ${until("token-2")}; env | grep -c ANTHROPIC > renewed\``;
  const run = ["run", "--detach", "--agent", "claude-code", "--terminal"];
  const { stderr } = await world.pitwall([...run, first], NO_KEY);
  expect(stderr).toContain("Claude Code uses its own sign-in");
  await eventually(() => expect(existsSync(path.join(folder, ".credentials.json"))).toBe(true));
  const second = `\`${until("token-1")}; ls $OWN > seen; echo token-2 > $OWN/new; mv $OWN/new ${own}\``;
  const again = await world.pitwall([...run, "--sign-in", "--check", `! ${look}`, second]);
  expect(again.stderr).not.toContain("terms decide");
  await world.untilDiff("t1", "+0");
  expect(await world.diff("t2")).not.toMatch(/^\+hook/m);

  await world.start("`ls -A /run/sign-in | wc -l > codex`", "--agent", "codex", "--sign-in");
  await world.untilDiff("t3", "+0");
  await world.json("run", "Look");
  expect(world.heard("t4")).not.toContain("token");
  const unmetered = { metered: false, usage: { usd: null }, approvals: null };
  expect(await world.json("finish", "t2")).toMatchObject({ verified: true, ...unmetered });
  expect((await world.pitwall(["status"])).stdout).toMatch(/^t2 .* not metered /m);
  expect((await world.pitwall(["status", "t2"])).stdout).toMatch(/cost +not metered/);
  expect((await world.pitwall(["budget", "t1", "--usd", "1"])).stderr).toContain("no budget can hold");

  expect(readdirSync(folder)).toEqual([".credentials.json"]);
  expect(readFileSync(path.join(folder, ".credentials.json"), "utf8")).toBe("token-2\n");
  expect((await world.json("agents", "sign-out", "claude-code")).notices).toEqual([
    "t1 was using it, and is paused.",
  ]);
  expect(existsSync(folder)).toBe(false);
});

test("what cannot hold is refused before a task starts", async () => {
  const world = await terminalWorld();
  const refusal = async (flags, options?) => {
    const { code, stderr } = await world.pitwall(["run", "Go", "--agent", "claude-code", ...flags], options);
    expect(code).toBe(2);
    return stderr;
  };
  expect(await refusal(["--terminal", "--approvals", "strict"])).toContain("strict approvals cannot hold");
  expect(await refusal(["--terminal", "--plan"])).toContain("a task that you finish yourself");
  expect(await refusal(["--sign-in", "--budget", "2"])).toContain("no budget can hold");
  expect(await refusal(["--sign-in"], { env: { PITWALL_SANDBOX: "none" } })).toContain(
    "only bubblewrap and Docker",
  );
  writeFiles(world.home, { "agent.config.json": JSON.stringify({ approvals: { deny: ["git push *"] } }) });
  expect(await refusal(["--terminal"])).toContain("approvals.deny cannot hold (git push *)");
  expect(await world.json("status")).toEqual([]);
});
