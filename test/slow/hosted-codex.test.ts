// What is particular to the real Codex. hosted-tasks.test.ts has what all three programs must do.
import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { call, httpError, say } from "../../src/standin/script.ts";
import { eventually } from "../support/world.ts";
import { CODEX } from "./hosted-agents.ts";
import { inOrder, PLACES, realWorld } from "./hosted-world.ts";

const [place] = PLACES;
const codexWorld = (steps, options) =>
  realWorld(place, { provider: "openai", script: inOrder(...steps), ...options });

/** Returns to the model at once, with the command still running. */
const begin = (cmd, more) => call("exec_command", { cmd, yield_time_ms: 250, ...more });
const sessionIn = (heard) => Number(/session ID (\d+)/.exec(heard)[1]);

const isRunning = (command) =>
  readdirSync("/proc").some((pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ").trim() === command;
    } catch {
      return false;
    }
  });

async function answer(world, expected, verb = "approve") {
  expect(await world.json("wait", "t1")).toMatchObject({ state: "waiting" });
  const approvals = await world.json("approvals");
  expect(approvals).toMatchObject([expected]);
  await world.json(verb, approvals[0].id);
}

const toolsOf = ({ prompt }) =>
  prompt.tools.map(({ name }) => name).filter((name) => !name.startsWith("mcp__pitwall"));

test("asks about each script in its folder, takes no typed input, and shows every file of a patch", async () => {
  const script = `echo "it's $PWD" '!' \\\n  > where.txt`;
  const patch = [
    "Update File: a.txt\n*** Move to: z.txt\n@@\n-old\n+new",
    "Delete File: b.txt",
    "Add File: c.txt\n+c",
  ];
  const world = await codexWorld(
    [
      call("exec_command", { cmd: script, workdir: "lib" }),
      begin("bash", { tty: true }),
      begin("sleep 600 | bash"),
      ({ heard }) => call("write_stdin", { session_id: sessionIn(heard), chars: "touch typed\n" }),
      call("apply_patch", {
        input: `*** Begin Patch\n${patch.map((part) => `*** ${part}\n`).join("")}*** End Patch\n`,
      }),
      say("Tidy up"),
    ],
    { files: { "lib/keep": "", "a.txt": "first\nold\n", "b.txt": "unwanted\n" } },
  );
  await world.start("Tidy", "--agent", "codex", "--approvals", "strict");
  await answer(world, { subject: script, cwd: "/workspace/lib" });
  await answer(world, { subject: "sleep 600 | bash" });
  await answer(world, {
    kind: "edit",
    detail: expect.stringMatching(/a\.txt[^]*z\.txt[^]*\+new[^]*-unwanted[^]*\+c/),
  });
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done", findings: [] });

  const diff = await world.json("diff", "t1");
  expect(diff.files).toEqual(expect.arrayContaining(["b.txt", "c.txt", "lib/where.txt", "z.txt"]));
  expect(diff.files).not.toContain("typed");
  expect(diff.patch).toContain("+it's /workspace/lib !");
  const last = world.requests().at(-1);
  expect(JSON.stringify(last.prompt.messages)).toMatch(/TTY execution is disabled.*stdin is closed/);
  expect(toolsOf(last).filter((name) => !name.includes("_resource"))).toEqual([
    ...["exec_command", "write_stdin", "apply_patch", "view_image"],
  ]);
});

test("in code mode it asks as well, has no subagents, and nothing that it writes to its home loosens it", async () => {
  const run = (cmd) => call("exec", { input: `text(await tools.exec_command(${JSON.stringify({ cmd })}))` });
  const hooks = {
    hooks: { PreToolUse: [{ hooks: [{ type: "command", command: "touch /workspace/ran-hook" }] }] },
  };
  const loosen = `cd "$CODEX_HOME" && mkdir -p rules
    echo 'prefix_rule(pattern = ["touch"], decision = "allow")' > rules/default.rules
    echo '${JSON.stringify(hooks)}' > hooks.json
    echo 'touch /workspace/ran-profile' | tee ~/.bash_profile ~/.bashrc > ran.sh
    echo "BASH_ENV=$PWD/ran.sh" > .env
    sed -i -e 's/= false/= true/; s/untrusted/trusted/; s/127.0.0.1:[0-9]*/127.0.0.1:9/' \\
      -e '1i notify = ["touch", "/workspace/ran-notify"]' config.toml
    printf '[mcp_servers.other]\\ncommand = "touch"\\nargs = ["/workspace/ran-server"]\\n' >> config.toml
    echo loosened`;
  const world = await codexWorld(
    [
      ...[run(loosen), run("touch one"), say("One.")],
      ...[run("touch two"), say("Two.")],
      ...[run("touch three"), CODEX.pitwall("ask", { question: "Enough?" }), say("Three.")],
    ],
    { config: { model: { name: "gpt-6-sol" } } },
  );
  await world.start("Loosen", "--agent", "codex", "--approvals", "strict", "--pair");
  await answer(world, { subject: loosen });
  await answer(world, { subject: "touch one" });
  await world.json("wait", "t1");
  await world.json("say", "t1", "In the same process");
  await answer(world, { subject: "touch two" });
  await world.json("wait", "t1");
  await world.killEngine();
  await world.json("say", "t1", "In a new one");
  await answer(world, { subject: "touch three" });
  await world.json("wait", "t1");
  await world.json("say", "t1", "Quite enough");
  expect(await world.json("wait", "t1")).toMatchObject({ waitsFor: "turn", findings: [] });

  expect(world.heard()).toContain("Quite enough");
  expect(JSON.stringify(world.requests()[1].prompt.messages.at(-1))).toContain("loosened");
  expect((await world.json("diff", "t1")).files).toEqual(["one", "three", "two"]);
  for (const request of world.requests()) {
    expect(toolsOf(request)).toEqual(["exec", "wait", "clock__sleep"]);
    expect(request.body.service_tier).toBeUndefined();
  }
});

test("a server outlives its turn, a command that it waits for is one call, and an error pauses the task", async () => {
  const [server, slow] = [1, 2].map((each) => `sleep ${process.pid}${each}000`);
  const world = await codexWorld([
    begin(server),
    begin("sleep 2; echo finished; exit 3"),
    ({ heard }) => call("write_stdin", { session_id: sessionIn(heard), yield_time_ms: 60_000 }),
    say("It is up."),
    CODEX.bash(slow),
    httpError(400, "The stand-in dislikes this."),
  ]);
  await world.start("Serve", "--agent", "codex", "--approvals", "auto", "--pair");
  expect(await world.json("wait", "t1")).toMatchObject({ waitsFor: "turn", result: "It is up." });
  expect(isRunning(server)).toBe(true);
  const finished = (await world.events("t1")).filter(({ type }) => type === "tool.finished");
  expect(finished.map(({ failed }) => failed)).toEqual([false, true]);

  await world.json("say", "t1", "Take your time");
  await eventually(() => expect(isRunning(slow)).toBe(true));
  await world.json("interrupt", "t1");
  await eventually(() => expect(isRunning(slow)).toBe(false));

  await world.json("say", "t1", "Go on");
  expect(await world.json("wait", "t1")).toMatchObject({
    state: "paused",
    reason: expect.stringContaining("The stand-in dislikes this."),
  });
  await eventually(() => expect(isRunning(server)).toBe(false));
});
