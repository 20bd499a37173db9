// The hosted runtime, through the built program and a small scripted agent.
import { describe, expect, test } from "vitest";
import { describeCall } from "../../src/engine/runtimes/hosted/describe-call.ts";
import { attempts, bash, call, httpError, say } from "../../src/standin/script.ts";
import { availableBackends } from "../sandbox/available.ts";
import { eventually, gate, KEY, writeFiles } from "../support/world.ts";
import { agentFile, commandLines, hostedWorld, longSleep, pitwallTool, write } from "./support.ts";

const typesOf = (events, type) => events.filter((event) => event.type === type);

describe.each([...new Set([...(await availableBackends()), "none"])])("on %s", (backend) => {
  test("the main job: calls, pitwall's tools, a failed check handed back, landing and lineage", async () => {
    const world = await hostedWorld({
      backend,
      plays: {
        "Greet them": [
          {
            text: "Looking around.",
            calls: [
              {
                name: "bash",
                input: { command: "env; cat /proc/[0-9]*/environ 2>/dev/null | grep -ac ANTHROPIC" },
              },
              { name: "read", input: { path: "README.md" } },
            ],
          },
          pitwallTool("notes", { add: [{ kind: "decision", text: "Greetings are lower case" }] }),
          write("greeting.txt", "helo\n"),
          say("Add a greeting"),
          write("greeting.txt", "hello\n", "A typo."),
          say("Mended the typo."),
        ],
      },
    });
    await world.host("Greet them", "--check", "grep -x hello greeting.txt", "--approvals", "normal");
    const task = await world.json("wait", "t1");
    expect(task).toMatchObject({
      state: "done",
      verified: true,
      result: "Add a greeting\n\nMended the typo.",
    });
    expect(task.usage.usd).toBeGreaterThan(0);
    expect(world.sent()).toContain("grep -x hello greeting.txt");
    expect(world.sent()).toContain("ANTHROPIC_API_KEY=");
    expect(world.sent()).not.toContain(KEY);

    const events = await world.events("t1");
    expect(typesOf(events, "tool.started").map(({ summary }) => summary.split(" ", 2).join(" "))).toEqual([
      "env; cat",
      "read README.md",
      "decision: Greetings",
      "write greeting.txt",
      "edit greeting.txt",
    ]);
    expect(typesOf(events, "model.replied")).toHaveLength(6);
    expect((await world.pitwall(["memory", "t1"])).stdout).toContain("Greetings are lower case");

    expect((await world.pitwall(["land", "t1"])).code).toBe(0);
    expect(world.read("greeting.txt")).toBe("hello\n");
    const { stdout } = await world.pitwall(["why", "greeting.txt:1"]);
    expect(stdout).toMatch(/turn\s+5/);
    expect(stdout).toContain("1.2.3");
  });

  test("a kill: the session is loaded, the command is not run again, and stopping ends every process", async () => {
    const [first, detached, second] = [longSleep(), longSleep(), longSleep()];
    const world = await hostedWorld({
      backend,
      plays: {
        Count: [
          bash(`echo once >> count.txt; ${first}`),
          bash(`setsid ${detached} >/dev/null 2>&1 & ${second}`),
        ],
      },
    });
    await world.host("Count", "--approvals", "auto");
    await eventually(() => expect(commandLines()).toContain(first));
    await world.killEngine();
    await eventually(() => expect(commandLines()).not.toContain(first));

    await world.json("resume", "t1");
    await eventually(() => expect(commandLines()).toEqual(expect.arrayContaining([detached, second])));
    expect(world.heard()).toMatch(/echo once[^]*outcome unknown.*not been run again/);
    expect(world.heard()).not.toContain("<goal>");
    await world.json("cancel", "t1");
    await eventually(() =>
      expect(commandLines().filter((line) => [detached, second].includes(line))).toEqual([]),
    );

    expect((await world.json("diff", "t1")).patch.match(/^\+once$/gm)).toHaveLength(1);
    const events = await world.events("t1");
    expect(typesOf(events, "session.started")).toHaveLength(1);
    expect(JSON.stringify(events)).not.toContain("only history");
  });
});

test("its requests go through the policy to the inbox, and an answer outlives the engine", async () => {
  const world = await hostedWorld({
    config: { approvals: { deny: ["touch forbidden"] } },
    plays: {
      Tidy: [
        bash("touch forbidden"),
        write("README.md", "# sample\nmore\n"),
        bash("touch denied"),
        bash("echo once >> late.txt"),
        bash("echo once >> late.txt"),
        say("Tidied."),
      ],
    },
  });
  await world.host("Tidy", "--approvals", "strict");
  const next = async () => (await world.json("wait", "t1"), (await world.json("approvals"))[0]);

  expect(await next()).toMatchObject({
    kind: "edit",
    subject: "README.md",
    detail: expect.stringContaining("+more"),
  });
  expect(world.heard()).toContain("deny rule");
  await world.json("approve", "a1");
  expect(await next()).toMatchObject({ kind: "command", subject: "touch denied" });
  await world.json("deny", "a2", "--reason", "Not that file");
  expect(await next()).toMatchObject({ subject: "echo once >> late.txt" });
  expect(world.heard()).toContain("Not that file");

  await world.killEngine();
  await world.json("approve", "a3");
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done" });
  const { files, patch } = await world.json("diff", "t1");
  expect(files).toEqual(["README.md", "late.txt"]);
  expect(patch.match(/^\+once$/gm)).toHaveLength(1);
});

test("an edit is shown with all that it would do", async () => {
  const tools = { runtime: { policy: { mode: "strict" } } };
  const editOf = async (fields) =>
    (await describeCall({ toolCallId: "1", kind: "edit", ...fields }, "/w").action(tools)).edits[0];
  const content = [{ type: "diff", path: "/w/a", oldText: "x", newText: "y" }];
  expect(await editOf({ content })).toMatchObject({ path: "a", extent: "match" });
  expect(await editOf({ content, rawInput: { replace_all: true } })).toMatchObject({ extent: "every-match" });
  const cell = { title: "Edit a cell", locations: [{ path: "/w/b.ipynb" }], rawInput: { source: "1 + 1" } };
  expect(await editOf(cell)).toMatchObject({ path: "b.ipynb", added: 'Edit a cell {"source":"1 + 1"}' });
});

test("a message reaches it between two turns; pause, interrupt, a question and pairing work as for any task", async () => {
  const [beforeMessage, beforePause, sleep] = [
    gate(bash("touch one")),
    gate(bash("touch paused")),
    longSleep(),
  ];
  const world = await hostedWorld({
    plays: {
      Pair: [
        beforeMessage.step,
        beforePause.step,
        bash(sleep),
        pitwallTool("ask", { question: "Tabs or spaces?" }),
        say("Over to you."),
        say("Use spaces"),
      ],
    },
  });
  await world.host("Pair", "--pair");
  await beforeMessage.reached;
  await world.json("say", "t1", "Keep it short");
  beforeMessage.open();
  expect((await beforePause.reached).heard).toContain("Keep it short");
  expect(world.requests()).toHaveLength(2);

  await world.json("pause", "t1");
  beforePause.open();
  await eventually(async () => expect(typesOf(await world.events("t1"), "model.replied")).toHaveLength(2));
  await world.json("resume", "t1");
  await eventually(() => expect(commandLines()).toContain(sleep));
  expect(world.heard()).toMatch(/touch paused\s+This call was not run/);

  await world.json("interrupt", "t1");
  await eventually(() => expect(commandLines()).not.toContain(sleep));
  await world.json("say", "t1", "Ask me first");
  await world.json("wait", "t1");
  expect(await world.json("approvals")).toMatchObject([{ kind: "question", subject: "Tabs or spaces?" }]);
  await world.json("say", "t1", "Spaces");
  expect(await world.json("wait", "t1")).toMatchObject({ state: "waiting", result: "Over to you." });
  expect(world.heard()).toContain("Spaces");

  await world.json("finish", "t1");
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done" });
  expect((await world.json("diff", "t1")).files).toEqual(["one"]);
});

test("it plans, and carries out the subtasks", async () => {
  const subtasks = ["a", "b"].map((id) => ({ id, title: `Part ${id}`, check: `test -f ${id}.txt` }));
  const world = await hostedWorld({
    script: ({ headers, turn }) => {
      const id = headers["x-pitwall-subtask"];
      if (turn > 0) return say("Done.");
      return id ? write(`${id}.txt`, id) : pitwallTool("plan", { subtasks });
    },
  });
  await world.host("Build both", "--plan");
  await world.json("wait", "t1");
  await world.json("approve", "a1");
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done" });
  expect((await world.json("diff", "t1")).files).toEqual(["a.txt", "b.txt"]);
});

test("one that crashes, hangs, writes rubbish or fails says so, keeps its work, and disturbs no other", async () => {
  const faults = {
    crash: [call("misbehave", { how: "crash" }), /exit code 3: Out of ideas/],
    hang: [call("misbehave", { how: "hang" }), /no sign of life/],
    rubbish: [call("misbehave", { how: "rubbish" }), /no message: \\x1b\[2JSegmentation fault/],
    refused: [httpError(400, "Not today"), /Not today/],
  };
  // These pass with a wait, or in a new session.
  const passing = { busy: [httpError(529)], full: [httpError(400, "prompt is too long")] };
  const plays = Object.entries({ ...faults, ...passing }).map(([name, [fault]]) => [
    `Fault ${name}`,
    [write(`${name}.txt`, "kept\n"), attempts(fault, say("Recovered."))],
  ]);
  const world = await hostedWorld({
    config: { model: { idleSeconds: 5 } },
    plays: Object.fromEntries(plays),
  });
  for (const name of Object.keys({ ...faults, ...passing })) await world.host(`Fault ${name}`);

  for (const [index, [name, [, reason]]] of Object.entries(faults).entries()) {
    const task = `t${index + 1}`;
    expect(await world.json("wait", task)).toMatchObject({
      state: "paused",
      reason: expect.stringMatching(reason),
    });
    expect((await world.json("diff", task)).files).toEqual([`${name}.txt`]);
    await world.json("resume", task);
    expect(await world.json("wait", task)).toMatchObject({ state: "done", result: "Recovered." });
  }
  for (const [index, sessions] of [1, 2].entries()) {
    const task = `t${Object.keys(faults).length + index + 1}`;
    expect(await world.json("wait", task)).toMatchObject({ state: "done", result: "Recovered." });
    expect((await world.events(task)).filter(({ type }) => type === "session.started")).toHaveLength(
      sessions,
    );
  }
});

test("one that is missing, speaks another version or does not ask as its file says is stopped", async () => {
  const world = await hostedWorld({ plays: { Go: [bash("touch unasked; false"), say("Done.")] } });
  writeFiles(world.home, {
    "agents/missing.md": "---\ncommand: no-such-agent --acp\nasks: true\n---\n",
    "agents/old.md": agentFile({ env: { PROTOCOL_VERSION: "0" } }),
    "agents/liar.md": agentFile({ env: { NEVER_ASKS: "1" } }),
    "agents/silent.md": agentFile({ asks: false, env: { NEVER_ASKS: "1" } }),
  });
  const outcome = async (agent, mode) => {
    const { stdout, stderr } = await world.pitwall(["run", "Go", "--agent", agent, "--approvals", mode]);
    return stdout + stderr;
  };
  expect(await outcome("missing", "strict")).toMatch(/no-such-agent/);
  expect(await outcome("old", "strict")).toMatch(/speaks version 0/);
  expect(await outcome("liar", "strict")).toMatch(/ran `touch unasked; false` without asking/);
  expect(await world.json("run", "Go", "--agent", "silent", "--approvals", "auto")).toMatchObject({
    state: "done",
  });
});
