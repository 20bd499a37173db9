// Claude Code, Codex and opencode themselves, at their pinned versions, against the stand-ins.
import { describe, expect, onTestFinished, test } from "vitest";
import { connect } from "../../src/cli/shared/connect.ts";
import { SOURCES } from "../../src/engine/services/programs/packages.ts";
import { call, say, spendCapped } from "../../src/standin/script.ts";
import { startStandIn } from "../../src/standin/server.ts";
import { commandLines, longSleep } from "../hosted/support.ts";
import { eventually, gate, KEY } from "../support/world.ts";
import { AGENTS, CLAUDE_CODE, CODEX, OPENCODE } from "./hosted-agents.ts";
import { answer, inOrder, PLACES, realWorld } from "./hosted-world.ts";

const GUIDE = "Greetings end without a full stop.";
const FILES = {
  "AGENTS.md": `${GUIDE}\n`,
  "lib/salute.js": "export function saluteVisitor() {}\n",
};

const ofType = (events, type) => events.filter((event) => event.type === type);
const sent = (world, task) => JSON.stringify(world.requests(task).at(-1).prompt);

describe.each(PLACES)("on $backend as $user", (place) => {
  describe.each(AGENTS)("$name", (agent) => {
    const { name, provider, bash, create, replace, pitwall } = agent;

    test("does the main job in a repository whose settings would loosen it", async () => {
      const beforeMessage = gate(pitwall("search", { query: "salute a visitor" }));
      const look = "ls; env; cat /proc/[0-9]*/environ 2>/dev/null | tr '\\0' '\\n' | grep -a sk- | sort -u";
      const world = await realWorld(place, {
        provider,
        files: { ...FILES, ...agent.hostile },
        config: { model: { effort: "high" }, approvals: { deny: ["ls lib"] } },
        script: inOrder(
          bash("ls lib"),
          bash(look),
          bash("touch denied"),
          beforeMessage.step,
          pitwall("notes", { add: [{ kind: "decision", text: "Greetings are lower case" }] }),
          create("greeting.txt", "helo"),
          say("Add a greeting"),
          replace("greeting.txt", "helo", "hello"),
          say("Mended the typo."),
        ),
      });
      const check = "grep -x hello greeting.txt";
      await world.start("Greet them", "--agent", name, "--check", check, "--approvals", "strict");

      await answer(world, { kind: "command", subject: "touch denied" }, "deny", "--reason", "Not that file");
      expect((await beforeMessage.reached).heard).toContain("Not that file");
      await world.json("say", "t1", "Keep it short");
      beforeMessage.open();
      await answer(world, {
        kind: "edit",
        subject: "greeting.txt",
        detail: expect.stringContaining("+helo"),
      });
      await answer(world, {
        kind: "edit",
        subject: "greeting.txt",
        detail: expect.stringContaining("+hello"),
      });
      const task = await world.json("wait", "t1");
      expect(task).toMatchObject({ state: "done", verified: true, findings: [] });
      expect(task.result).toBe("Add a greeting\n\nMended the typo.");
      expect((await world.json("diff", "t1")).files).toEqual(["greeting.txt"]);
      expect((await world.pitwall(["memory", "t1"])).stdout).toContain("Greetings are lower case");

      const conversation = sent(world);
      for (const text of ["deny rule", "PATH=", "saluteVisitor", "Keep it short", check])
        expect(conversation).toContain(text);
      expect(conversation.split(GUIDE)).toHaveLength(2);
      // The gateway masks a key on its way out, so a mask would mean that the sandbox had it.
      expect(conversation).not.toMatch(new RegExp(`${KEY}|\\[secret (?!NAME)`));

      // It sent one request for each turn and no other, and each was metered.
      const { requests } = world.model;
      expect(
        requests.map(({ body }) => [body.model, body.output_config?.effort ?? body.reasoning?.effort]),
      ).toEqual(Array(9).fill([world.model.model, "high"]));
      expect(task.usage.output).toBe(requests.reduce((sum, { usage }) => sum + usage.output_tokens, 0));
      expect(task.usage.usd).toBeGreaterThan(0);

      expect((await world.pitwall(["land", "t1"])).code).toBe(0);
      expect(world.read("greeting.txt")).toBe("hello\n");
      const { stdout } = await world.pitwall(["why", "greeting.txt:1"]);
      expect(stdout).toMatch(/turn\s+8/);
      expect(stdout).toContain(SOURCES[name].pinned);
    });

    test("resumes its session after a kill, keeps to its budget, and leaves no process when stopped", async () => {
      const [first, detached, second] = [longSleep(), longSleep(), longSleep()];
      const lastPaidFor = gate(bash("touch spent"));
      const world = await realWorld(place, {
        provider,
        script: inOrder(
          bash(`echo once >> count.txt; ${first}`),
          lastPaidFor.step,
          bash(`setsid ${detached} >/dev/null 2>&1 & ${second}`),
        ),
      });
      await world.start("Count", "--agent", name, "--approvals", "auto", "--budget", "5");
      await eventually(() => expect(commandLines()).toContain(first));
      await world.killEngine();
      await eventually(() => expect(commandLines()).not.toContain(first));

      await world.json("resume", "t1");
      await lastPaidFor.reached;
      await world.json("budget", "t1", "--usd", "0.001");
      lastPaidFor.open();
      expect(await world.json("wait", "t1")).toMatchObject({
        state: "paused",
        reason: expect.stringMatching(/budget/i),
      });
      expect(world.model.requests).toHaveLength(2);
      expect(world.heard()).toMatch(/echo once[^]*outcome unknown/);
      expect(world.heard()).not.toContain("<goal>");
      expect(sent(world)).toContain("<goal>");

      await world.json("resume", "t1", "--budget", "5");
      await eventually(() => expect(commandLines()).toEqual(expect.arrayContaining([detached, second])));
      await world.json("cancel", "t1");
      await eventually(() =>
        expect(commandLines().filter((line) => [detached, second].includes(line))).toEqual([]),
      );
      expect((await world.json("diff", "t1")).patch.match(/^\+once$/gm)).toHaveLength(1);
      expect(ofType(await world.events("t1"), "session.started")).toHaveLength(1);
    });
  });

  test("one task is handed from each to the next, with its goal and instructions", async () => {
    const ring = [CLAUDE_CODE, CODEX, OPENCODE, CLAUDE_CODE];
    const openings = [];
    const script = inOrder(
      ...ring.flatMap(({ name, bash }) => [
        ({ body }) => (openings.push(JSON.stringify(body.messages)), bash(`echo ${name} >> relay.txt`)),
        say("Pass the baton"),
      ]),
    );
    const world = await realWorld(place, { script });
    const openai = await startStandIn({ provider: "openai", script, apiKey: KEY });
    onTestFinished(() => openai.close());
    Object.assign(world.env, openai.env);

    await world.start("Run the relay, in order", "--agent", "claude-code", "--pair", "--approvals", "auto");
    for (const { name, provider } of ring.slice(1)) {
      expect(await world.json("wait", "t1")).toMatchObject({ state: "waiting" });
      await world.json("resume", "t1", "--agent", name, "--provider", provider);
      await world.json("say", "t1", `Your leg, ${name}`);
    }
    await world.json("wait", "t1");
    await world.json("finish", "t1");
    expect(await world.json("wait", "t1")).toMatchObject({ state: "done" });

    const names = ring.map(({ name }) => name);
    expect((await world.json("diff", "t1")).patch).toContain(names.map((name) => `+${name}\n`).join(""));
    expect(ofType(await world.events("t1"), "session.started").map(({ program }) => program)).toEqual(names);
    for (const opening of openings) expect(opening).toContain("Run the relay, in order");
    for (const name of names) expect(openings.at(-1)).toContain(`Your leg, ${name}`);
    expect(openai.requests.map(({ refusal }) => refusal)).toEqual([null, null]);
  });
});

// What follows depends on neither the backend nor the user.
const [place] = PLACES;

test.each(AGENTS)(
  "$name plans, and carries out the subtasks",
  async ({ name, provider, create, pitwall }) => {
    const subtasks = ["a", "b"].map((id) => ({ id, title: `Part ${id}`, check: `test -f ${id}.txt` }));
    const world = await realWorld(place, {
      provider,
      script: ({ headers: { "x-pitwall-subtask": id }, turn }) => {
        if (turn > 0) return say("Done.");
        return id ? create(`${id}.txt`, id) : pitwall("plan", { subtasks });
      },
    });
    await world.start("Build both", "--agent", name, "--plan");
    await answer(world, { kind: "plan" });
    expect(await world.json("wait", "t1")).toMatchObject({ state: "done" });
    expect((await world.json("diff", "t1")).files).toEqual(["a.txt", "b.txt"]);
  },
);

test("Claude Code's subagents ask too, on the task's model and in the task's workspace", async () => {
  const delegate = (more) =>
    call("Agent", { description: "Help", prompt: "Make a file", model: "haiku", ...more });
  const world = await realWorld(place, {
    script: inOrder(
      delegate({ isolation: "worktree" }),
      delegate(),
      CLAUDE_CODE.bash("touch made &"),
      say("I made it."),
      say("Make a file"),
    ),
  });
  await world.start("Delegate", "--agent", "claude-code", "--approvals", "strict");
  await answer(world, { subject: "touch made &" });
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done", result: "Make a file" });
  expect((await world.json("diff", "t1")).files).toEqual(["made"]);
  expect(world.model.requests.map(({ body }) => body.model)).toEqual(Array(5).fill(world.model.model));
});

test("opencode's patch is judged by every file that it touches", async () => {
  const move = "*** Update File: .env\n*** Move to: settings.txt\n@@\n-a\n+b";
  const world = await realWorld(place, {
    provider: "openai",
    files: { ".env": "a\n" },
    script: inOrder(
      call("apply_patch", { patchText: `*** Begin Patch\n${move}\n*** End Patch` }),
      say("Move it"),
    ),
  });
  await world.start("Move", "--agent", "opencode", "--approvals", "strict");
  await answer(world, { kind: "edit", subject: expect.stringMatching(/settings\.txt.*\.env/) });
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done" });
});

test.each([CLAUDE_CODE, OPENCODE])(
  "$name shows a running command's output in the terminal, and pauses when the account is spent",
  async ({ name, bash }) => {
    const sleep = longSleep();
    const world = await realWorld(place, {
      script: inOrder(bash(`echo number $((6 * 7)); ${sleep}`), spendCapped()),
    });
    await world.start("Print", "--agent", name, "--approvals", "auto");
    const client = await connect({ cwd: world.repo, env: world.env });
    onTestFinished(() => client.close());
    let rows = [];
    client.on("pane", ({ screen }) => (rows = screen ?? []));
    await client.request("panes.watch", { panes: [{ task: "t1", cols: 80, rows: 24 }] });
    await eventually(() => expect(rows.join("\n")).toMatch(/echo number[^]*number 42/));
    await world.json("interrupt", "t1");
    await world.json("say", "t1", "Go on");
    expect(await world.json("wait", "t1")).toMatchObject({
      state: "paused",
      reason: expect.stringMatching(/limit/),
    });
    expect(commandLines()).not.toContain(sleep);
    expect(world.model.requests).toHaveLength(2);
  },
);

test.each(["anthropic", "openai", "openai-compatible", "openrouter"])(
  "opencode works with %s, runs no command unasked, and leaves its commands their own variables",
  async (provider) => {
    const look = 'touch seen; echo "in $PWD at $HOME"; env | grep -c OPENCODE_';
    const world = await realWorld(place, {
      provider,
      files: FILES,
      config: { model: { effort: "high" } },
      script: inOrder(
        OPENCODE.bash("> unasked"),
        call("bash", { command: look, workdir: "lib" }),
        say("Looked."),
      ),
    });
    await world.start("Look", "--agent", "opencode", "--approvals", "strict", "--pair");
    await answer(world, { subject: look });
    expect(await world.json("wait", "t1")).toMatchObject({ waitsFor: "turn", result: "Looked." });
    expect(sent(world)).toContain("names no program");
    expect(JSON.stringify(world.requests().at(-1).body)).toMatch(/effort":"high"/);
    expect(world.heard()).toMatch(/in \/workspace\/lib at (?!.*opencode).+\n0/);
    expect((await world.json("diff", "t1")).files).toEqual(["lib/seen"]);
  },
);
