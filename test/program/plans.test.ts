import { once } from "node:events";
import { chmodSync } from "node:fs";
import { createServer } from "node:http";
import path from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { openTerminal } from "../support/terminal.ts";
import { createWorld, eventually, gate, writeFiles } from "../support/world.ts";

const subtask = (id, needs = [], check = `test -e ${id}`) => ({
  id,
  title: `Make ${id}`,
  detail: `The file ${id}.`,
  needs,
  check,
});
const plan = (...subtasks) => call("plan", { subtasks });

/** Plays the initializer's steps, and each subtask's. One without steps of its own makes its file. */
function crew(initializer, subtasks = {}) {
  return (request) => {
    const id = request.headers["x-pitwall-subtask"];
    const steps = id ? (subtasks[id] ?? [bash(`touch ${id}`), say(`Made ${id}.`)]) : initializer;
    const step = steps[request.turn] ?? say("Nothing more.");
    return typeof step === "function" ? step(request) : step;
  };
}

const states = (task) => Object.fromEntries(task.subtasks.map(({ id, state }) => [id, state]));
const requestsOf = (world, id) =>
  world.model.requests.filter(({ headers }) => headers["x-pitwall-subtask"] === id);
const textOf = ({ body }) => JSON.stringify(body.messages);
const runPlanned = (world, ...flags) => world.json("run", "Build it all", "--plan", ...flags);

describe("the initializer", () => {
  test("gets a faulty plan back with every reason, and the person sees a sound one first", async () => {
    const faulty = plan(
      subtask("a", ["b"]),
      subtask("b", ["a", "ghost"]),
      subtask("c", [], " "),
      subtask("d", [], "git push"),
    );
    const world = await createWorld({
      script: crew([
        faulty,
        bash("touch skeleton"),
        plan(subtask("a"), subtask("b", ["a"], "test -e skeleton")),
      ]),
    });
    expect(await runPlanned(world)).toMatchObject({
      state: "waiting",
      reason: expect.stringContaining("plan of 2 subtasks"),
    });
    expect(textOf(world.requests()[1])).toMatch(
      /b needs ghost, an unknown id.*c has no check.*cycle: a needs b needs a.*git push. cannot be a check/,
    );
    expect(await world.json("approvals")).toMatchObject([
      { kind: "plan", reason: expect.stringContaining("check of b passes before any work") },
    ]);
    expect(requestsOf(world, "a")).toEqual([]);

    await world.json("approve", "a1", "--budget", "7");
    const task = await world.json("wait", "t1");
    expect([task.state, task.verified, states(task)]).toEqual(["done", true, { a: "done", b: "done" }]);
    expect(
      world.git(
        "log",
        "--reverse",
        "--format=%s|%(trailers:key=Pitwall-Subtask,valueonly,separator=+)",
        `main..${task.branch}`,
      ),
    ).toBe("Prepare for: Build it all|\nMake a|a\nMake b|b");
    expect(textOf(requestsOf(world, "b")[0])).toMatch(
      /Build it all.*done +a +Make a.*Handover from a:\\nMade a\..*Your subtask is b/,
    );
    expect((await world.json("status")).map(({ id }) => id)).toEqual(["t1"]);
    expect(task.usage.output).toBe(
      world.model.requests.reduce((sum, { usage }) => sum + usage.output_tokens, 0),
    );
    expect(await world.json("budget", "t1")).toMatchObject({ budget: { usd: 7 } });
  });

  test("can have its plan sent back, and edited", async () => {
    const world = await createWorld({ files: null, script: crew([plan(subtask("a")), plan(subtask("b"))]) });
    await runPlanned(world);
    await world.json("say", "t1", "Make b instead");
    await world.json("wait", "t1");
    expect(world.heard()).toMatch(/Make b instead[^]*sent back/);

    writeFiles(world.folder, {
      editor: "#!/bin/sh\nsed -i 's/\\bb\\b/c/g' \"$1\"\n",
      "cyclic.json": JSON.stringify({ subtasks: [subtask("x", ["x"])] }),
    });
    chmodSync(path.join(world.folder, "editor"), 0o755);
    expect(await world.pitwall(["plan", "t1", "--file", "../cyclic.json"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("cycle"),
    });
    await world.pitwall(["plan", "t1", "--edit"], { env: { EDITOR: "../editor" } });
    await world.json("wait", "t1");
    await world.json("approve", (await world.json("approvals"))[0].id);
    expect(states(await world.json("wait", "t1"))).toEqual({ c: "done" });
  });

  test("is sent back when its set-up fails on a clean checkout, and one that writes no plan fails", async () => {
    const world = await createWorld({
      script: crew([call("plan", { setup: "exit 9", subtasks: [subtask("a")] })]),
    });
    expect(await runPlanned(world, "--approvals", "auto")).toMatchObject({
      state: "failed",
      reason: "The initializer did not write a plan.",
    });
    expect(textOf(world.requests()[1])).toMatch(/set-up fails.*exit code 9/);
  });
});

describe("the merge queue", () => {
  test("hands back a conflict and a regression, and the branch never holds either", async () => {
    const [clash, breaker] = [gate(bash("echo clash > shared")), gate(bash("touch breaker forbidden"))];
    const world = await createWorld({
      files: { shared: "start\n" },
      script: crew(
        [
          plan(
            subtask("first", [], "grep -q first shared && ! test -e forbidden"),
            subtask("clash", [], "grep -q clash shared"),
            subtask("breaker"),
          ),
        ],
        {
          first: [
            async () => (await Promise.all([clash.reached, breaker.reached]), bash("echo first > shared")),
          ],
          clash: [clash.step, say("Done."), say("Ignoring it."), bash("printf 'first\\nclash\\n' > shared")],
          breaker: [breaker.step, say("Done."), bash("cat shared; rm forbidden")],
        },
      ),
    });
    await world.start("Build it all", "--plan", "--approvals", "auto");
    await eventually(async () => expect(states(await world.json("status", "t1")).first).toBe("done"));
    for (const held of [clash, breaker]) held.open();
    const task = await world.json("wait", "t1");

    expect([task.verified, world.git("show", `${task.branch}:shared`)]).toEqual([true, "first\nclash"]);
    expect(textOf(requestsOf(world, "clash").at(-1))).toMatch(
      /conflict markers in:\\nshared.*markers are left in: shared/,
    );
    expect(textOf(requestsOf(world, "breaker").at(-1))).toMatch(
      /breaks the check of the finished subtask first.*"content":"first\\n/,
    );
    expect(world.git("log", "--format=%s", task.branch, "--", "forbidden")).toBe("");
  });

  test("a subtask that fails or waits blocks only what needs it, and frees its worker", async () => {
    const world = await createWorld({
      config: { agents: { max: 1 } },
      script: crew([plan(subtask("liar"), subtask("asker"), subtask("after", ["liar"]), subtask("free"))], {
        liar: [say("Done."), say("Done."), say("Done."), bash("touch liar")],
        asker: [call("ask", { question: "Which colour?" }), bash("touch asker")],
      }),
    });
    const halted = await runPlanned(world, "--approvals", "auto");
    expect([halted.state, states(halted)]).toEqual([
      "waiting",
      { liar: "failed", asker: "waiting", after: "blocked", free: "done" },
    ]);
    expect(await world.json("approvals")).toMatchObject([
      { task: "t1", subtask: "asker", kind: "question", subject: "Which colour?" },
    ]);
    expect((await world.pitwall(["status", "t1"])).stdout).toMatch(
      /1 of 4 subtasks done[^]*blocked +after[^]*It needs liar/,
    );
    expect(world.git("diff", "--name-only", "main", halted.branch)).toBe("free");

    await world.json("say", "t1", "Red, everywhere");
    expect(await world.json("wait", "t1")).toMatchObject({ state: "done", verified: true });
    for (const id of ["liar", "asker", "after"])
      expect(textOf(requestsOf(world, id).at(-1))).toContain("Red, everywhere");
  });

  test("an agent can add a follow-up, or split its subtask without losing its check", async () => {
    const split = [call("plan", { subtasks: [subtask("part")], split: true }), bash("touch begun")];
    const big = (request) =>
      (request.opening.includes("Handover from part") ? [bash("touch big")] : split)[request.turn] ??
      say("Done.");
    const world = await createWorld({
      script: crew([plan(subtask("big"), subtask("small"))], {
        big: [big, big, big],
        small: [plan(subtask("extra")), bash("touch small")],
      }),
    });
    const task = await runPlanned(world, "--approvals", "auto");
    expect([task.verified, world.git("diff", "--name-only", "main", task.branch)]).toEqual([
      true,
      "begun\nbig\nextra\npart\nsmall",
    ]);
  });

  test("the task's own check runs at the end, and its agent mends what is missing", async () => {
    const initializer = ({ opening, turn }) =>
      opening.includes("carried out a plan")
        ? ([bash("ls; touch whole")][turn] ?? say("Mended."))
        : plan(subtask("a"));
    const world = await createWorld({ script: crew([initializer, initializer]) });
    const task = await runPlanned(world, "--approvals", "auto", "--check", "test -e a -a -e whole");
    expect([task.verified, task.result, world.git("diff", "--name-only", "main", task.branch)]).toEqual([
      true,
      expect.stringMatching(/^1 of 1 .*\n- a: Made a\.\n\nMended\.$/),
      "a\nwhole",
    ]);
  });
});

describe("the plan's checks", () => {
  test("cannot be weakened by an earlier subtask, nor the task's own", async () => {
    const world = await createWorld({
      files: { "check.sh": "test -e feature\n", "b.sh": "test -e b\n" },
      script: crew([plan(subtask("a"), subtask("b", ["a"], "sh b.sh"))], {
        a: [bash("touch a; echo true | tee check.sh b.sh")],
        b: [say("Done."), bash("touch b")],
      }),
    });
    await runPlanned(world, "--check", "sh check.sh");
    await world.json("approve", "a1");
    await world.json("wait", "t1");
    expect(await world.json("approvals")).toMatchObject([{ kind: "check", subtask: "b", subject: "b.sh" }]);
    await world.json("deny", "a2");
    expect(await world.json("wait", "t1")).toMatchObject({
      state: "waiting",
      verified: false,
      reason: expect.stringContaining("check.sh"),
    });
  });

  test("an initializer that breaks the task's check is sent back, and only checked commits reach the branch", async () => {
    const world = await createWorld({
      script: crew([bash("touch bad"), plan(subtask("a")), bash("rm bad"), plan(subtask("a"))], {
        a: [bash("touch bad; git add -A; git commit -qm broken; mv bad a")],
      }),
    });
    const task = await runPlanned(world, "--approvals", "auto", "--check", "! test -e bad");
    expect(textOf(world.requests()[2])).toContain("break the task's check");
    expect([task.verified, world.git("log", "--format=%s", `main..${task.branch}`)]).toEqual([
      true,
      "Make a",
    ]);
    await world.json("land", "t1");
    expect(world.git("ls-files")).toBe("README.md\na");
  });

  test("a hopeless subtask can be dropped, and the rest is done but not verified", async () => {
    const world = await createWorld({
      script: crew([plan(subtask("a"), subtask("liar"), subtask("after", ["liar"]))], { liar: [] }),
    });
    expect(await runPlanned(world, "--approvals", "auto")).toMatchObject({ state: "failed" });
    expect((await world.pitwall(["say", "t1/after", "Hello"])).stderr).toContain(
      "has not started; it needs liar",
    );
    await world.json("cancel", "t1/liar");
    expect(await world.json("wait", "t1")).toMatchObject({
      state: "done",
      verified: false,
      findings: [expect.stringContaining("liar, after")],
    });
  });

  test("accepting a plan allows its hosts", async () => {
    const world = await createWorld({
      script: crew([call("plan", { hosts: ["site.test"], subtasks: [subtask("a")] })], {
        a: [bash("curl -fs http://site.test/ > a")],
      }),
    });
    const upstream = createServer((_request, response) => response.end("served"));
    await once(upstream.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => upstream.close().closeAllConnections());
    world.env.http_proxy = `http://127.0.0.1:${upstream.address().port}`;
    await runPlanned(world);
    await world.json("approve", "a1");
    expect(world.git("show", `${(await world.json("wait", "t1")).branch}:a`)).toBe("served");
  });
});

describe("a running plan", () => {
  async function running() {
    const held = gate(bash("touch a"));
    const world = await createWorld({
      script: crew([plan(subtask("a"), subtask("b", ["a"]))], { a: [held.step] }),
    });
    await world.start("Build it all", "--plan", "--approvals", "auto");
    await held.reached;
    return { world, held };
  }

  test("is paused by a crash, and resume --all carries it on", async () => {
    const { world, held } = await running();
    await world.killEngine();
    held.open();
    expect(states(await world.json("status", "t1"))).toEqual({ a: "paused", b: "open" });
    expect(await world.json("resume", "--all")).toMatchObject([{ id: "t1" }]);
    expect(await world.json("wait", "t1")).toMatchObject({ verified: true });
  });

  test("pauses, cancels and resumes with its subtasks", async () => {
    const { world, held } = await running();
    expect(states(await world.json("pause", "t1")).a).toBe("paused");
    expect(states(await world.json("cancel", "t1"))).toEqual({ a: "cancelled", b: "blocked" });
    held.open();
    await world.json("resume", "t1");
    expect(await world.json("wait", "t1")).toMatchObject({ verified: true });
  });

  test("has a pane for the plan and one for each agent", async () => {
    const { world } = await running();
    const terminal = openTerminal(world, [], { cols: 100, rows: 30 });
    await terminal.see(/0 of 2 subtasks done[^]*a Make a[^]*b Make b/);
    await terminal.see(/[╭┏] t1\/a Make a/);
  });

  test("keeps the machine awake, until it ends", async () => {
    const held = gate(say("Done."));
    const world = await createWorld({ script: held.step });
    writeFiles(world.folder, {
      "bin/systemd-inhibit": `#!/bin/sh\necho "$1" > '${world.repo}/hold'; cat; echo released > '${world.repo}/hold'\n`,
    });
    chmodSync(path.join(world.folder, "bin/systemd-inhibit"), 0o755);
    world.env.PATH = `${world.folder}/bin:${world.env.PATH}`;
    await world.start("work");
    await eventually(() => expect(world.read("hold")).toBe("--what=idle\n"));
    held.open();
    await eventually(() => expect(world.read("hold")).toBe("released\n"));
  });
});
