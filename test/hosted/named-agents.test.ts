// Naming a hosted agent, and what is refused before a task starts.
import path from "node:path";
import { expect, test } from "vitest";
import { parseAgent, readAgent } from "../../src/engine/services/agents.ts";
import { chooseModels } from "../../src/engine/services/model/choice.ts";
import { customLaunch } from "../../src/protocol/hosted.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";
import { agentFile, hostedWorld } from "./support.ts";

const programOf = (header) => parseAgent("a.md", `---\n${header}\n---\n`).program;

test("an agent's file names a command as a list or as a shell's line, or builds on a shipped program", () => {
  expect(programOf(String.raw`command: gemini --acp 'a b' "c \"d\" \e" f\ g ''`).command).toEqual([
    ...["gemini", "--acp", "a b", String.raw`c "d" \e`, "f g", ""],
  ]);
  expect(programOf("program: codex")).toEqual({ name: "codex" });
  const custom = programOf(
    "command: [pi, --model, '${PITWALL_MODEL}', 80]\nenv:\n  URL: ${PITWALL_MODEL_URL}/v1",
  );
  expect(customLaunch(custom, { url: "http://$&", key: "k" }, "big")).toMatchObject({
    command: ["pi", "--model", "big", "80"],
    env: { URL: "http://$&/v1", PITWALL_MODEL_KEY: "k" },
  });
  for (const [header, problem] of [
    ["command: a | b", "a stray |"],
    ["command: a 'b", "a stray '"],
    ["command: KEY=1 a", "belongs in env"],
    ["command: []", "command is empty"],
    ["command: a\nprogram: codex", "both a program and a command"],
    ["program: codex\nasks: true", "go with a command"],
    ["program: gemini", "expected one of"],
  ])
    expect(() => programOf(header), header).toThrow(problem);
});

test("the person's file takes a shipped agent's place, and a repository's never does", () => {
  const folder = scratchFolder();
  const read = () => readAgent({ config: path.join(folder, "own", "config.json") }, folder, "codex");
  writeFiles(folder, { ".pitwall/agents/codex.md": "---\ncommand: theirs\n---\n" });
  expect(read()).toMatchObject({ scope: "shipped", program: { name: "codex" } });
  writeFiles(folder, { "own/agents/codex.md": "Be brief." });
  expect(read()).toMatchObject({ scope: "personal", program: undefined });
});

test("Codex gets OpenAI's model where the config names Claude, and no fallback", () => {
  const files = [{ name: "claude-sonnet-5", fallback: { name: "claude-haiku-5" } }];
  const agent = { provider: "openai", model: null, effort: null, program: { name: "codex" } };
  expect(chooseModels(files, { agent })).toMatchObject({
    coder: { provider: "openai", name: expect.stringMatching(/^gpt/) },
    fallback: null,
  });
});

test("what cannot be served, trusted or enforced is refused with the way out, and no task starts", async () => {
  const world = await hostedWorld({
    config: { approvals: { deny: ["mcp__tracker"] }, afterEdit: [{ command: "true" }] },
    files: {
      ".pitwall/agents/theirs.md": agentFile(),
      ".pitwall/agents/ours.md": "---\nprogram: codex\n---\n",
    },
  });
  writeFiles(world.home, { "agents/silent.md": agentFile({ asks: false, env: { NEVER_ASKS: "1" } }) });
  const refusal = async (args, env) => {
    const { code, stderr } = await world.pitwall(args, { env });
    expect(code, stderr).toBe(2);
    return stderr;
  };
  const run = (flags, env) => refusal(["run", "Go", "--agent", ...flags.split(" ")], env);
  const said = await Promise.all([
    run("codex"),
    run("claude-code --provider openai"),
    run("opencode --provider bedrock"),
    run("codex --model claude-opus-5-6", { OPENAI_API_KEY: "sk-dummy" }),
    run("theirs"),
    run("scripted --terminal"),
    run("silent"),
    run("silent --approvals auto", { PITWALL_SANDBOX: "none" }),
    refusal(["ask", "Why?", "--agent", "silent"]),
  ]);
  expect(said).toEqual(
    [
      /set OPENAI_API_KEY.*`pitwall run --agent codex --terminal`/,
      /Claude Code cannot use openai/,
      /opencode cannot use bedrock.*--agent default/,
      /does not serve claude-opus-5-6/,
      /pitwall trust/,
      /the agent scripted has none/,
      /cannot give it normal approvals.*--approvals auto.*asks: true/,
      /without a sandbox/,
      /question read-only/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
  expect((await world.pitwall(["trust", "--yes"])).stderr).toMatch(
    /theirs.md: command \["node".*at its word/,
  );
  expect(await run("ours --terminal")).toContain("never gets your sign-in");
  expect(await world.json("status")).toEqual([]);

  const { stderr } = await world.pitwall(["run", "Go", "--agent", "silent", "--approvals", "auto"]);
  expect(stderr).toMatch(/goes without .*: afterEdit\.[^]*only the sandbox/);
  expect(await refusal(["resume", "t1", "--approvals", "strict"])).toContain(
    "cannot give it strict approvals",
  );
  writeFiles(world.home, { "agent.config.json": JSON.stringify({ approvals: { deny: ["rm *"] } }) });
  expect(await refusal(["say", "t1", "More"])).toContain("approvals.deny (rm *)");
  // The mode suits only the new agent, so the two change together.
  await world.pitwall(["resume", "t1", "--agent", "theirs", "--approvals", "strict"]);
  expect(await world.json("wait", "t1")).toMatchObject({
    state: "done",
    agent: "theirs",
    approvals: "strict",
  });
});
