import { readFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { assetPath } from "../../src/assets.ts";
import { bash, say } from "../../src/standin/script.ts";
import { script } from "../cockpit/session.ts";
import { direct } from "../support/direct.ts";
import { openTerminal } from "../support/terminal.ts";
import { createWorld, eventually, writeFiles } from "../support/world.ts";
import { SERVE } from "./dev-server.ts";

test("a pairing task keeps its shell and server while others run, survives a restart, and commits when finished", async () => {
  const world = await createWorld({
    config: { agents: { max: 1 } },
    plays: {
      "Paint it": [
        bash(`SHADE=green; echo red > colour; ${SERVE}`),
        say("It is red."),
        bash("echo $SHADE > colour"),
        say("It is green."),
        bash("echo blue > colour"),
        say("The check wanted blue."),
        say("Anything else?"),
        say("That is all."),
      ],
      Other: [say("Nothing to do.")],
    },
  });
  const engine = direct(world);
  const started = await world.pitwall(["run", "--pair", "Paint it", "--check", "grep -x blue colour"]);
  expect(started).toMatchObject({ code: 3, stdout: expect.stringMatching(/your turn[^]*It is red/) });
  expect(started.stderr).toContain("pitwall finish t1");
  expect(await engine.run("Other", { check: null })).toMatchObject({ state: "done" });

  const opened = path.join(world.folder, "opened");
  const env = { BROWSER: script(world, "browser", `echo "$1" > '${opened}'`) };
  const { url, inside } = JSON.parse(
    (await world.pitwall(["forward", "t1", "--open", "--json"], { env })).stdout,
  );
  expect(inside).toBe(47311);
  expect(await (await fetch(url)).text()).toBe("served");
  await eventually(() => expect(readFileSync(opened, "utf8")).toBe(`${url}\n`));
  expect(await engine.request("task.forward", { task: "t1" })).toMatchObject({ url });
  await expect(engine.request("task.forward", { task: "t2" })).rejects.toThrow("No server is listening");

  expect(await engine.say("Another shade")).toMatchObject({ state: "waiting", commit: null });
  expect((await engine.request("task.diff", { task: "t1" })).patch).toContain("+green");
  expect(world.git("branch", "--list", "pitwall/t1*")).toBe("");
  expect(await engine.request("task.checks", { task: "t1" })).toEqual([]);

  await world.killEngine();
  expect(await engine.wait()).toMatchObject({ state: "waiting", mode: "pairing", result: "It is green." });
  // The check fails first, and the agent mends that without asking for another finish.
  const task = await world.json("finish", "t1");
  expect(task).toMatchObject({ state: "done", verified: true });
  expect(world.git("show", `${task.branch}:colour`)).toBe("blue");

  expect(await engine.say("One more thing")).toMatchObject({ state: "waiting", result: "Anything else?" });
  expect(await world.json("handoff", "t1")).toMatchObject({ mode: "hands-off" });
  expect(await engine.wait()).toMatchObject({ state: "done", verified: true, result: "That is all." });
  expect(world.heard()).toContain("Carry the task through by yourself");
  expect(await world.json("pair", "t1")).toMatchObject({ mode: "pairing", state: "done" });
  await expect(engine.start("Both", { plan: true, mode: "pairing" })).rejects.toThrow("always hands-off");
});

test("in a terminal, run --pair takes turns until /finish", async () => {
  const world = await createWorld({
    plays: {
      Greet: [
        say("In which language?"),
        ({ heard }) => bash(`echo ${/\w+ch/.exec(heard)[0]} > greeting`),
        say("Written."),
      ],
    },
  });
  const terminal = openTerminal(world, ["run", "--pair", "Greet", "--check", "grep French greeting"]);
  await terminal.see(/In which language\?[^]*Your turn.*\n>\s*$/);
  terminal.type("French\r");
  await terminal.see(/Written\.[^]*Your turn.*\n>\s*$/);
  terminal.type("/finish\r");
  await terminal.see(/done, verified[^]*\[exit 0\]/);
});

test("attached images reach the agent and outlast a compaction, and a bad one starts nothing", async () => {
  const world = await createWorld({ script: () => say("I see it.") });
  const engine = direct(world);
  const sample = (name) => assetPath("test", "tools", "images", name);
  const base64 = (name) => readFileSync(sample(name), "base64");
  const shown = () =>
    world
      .requests()
      .at(-1)
      .body.messages.flatMap(({ content }) => content.flatMap(({ source }) => source?.data ?? []));

  await world.json("ask", "What is this?", "--attach", sample("plain.png"), "--attach", sample("lossy.webp"));
  expect(shown()).toEqual([base64("plain.png"), base64("lossy.webp")]);
  await world.json("say", "t1", "And this?", "--follow", "--attach", sample("baseline.jpg"));
  const all = ["plain.png", "lossy.webp", "baseline.jpg"].map(base64);
  expect(shown()).toEqual(all);
  await engine.request("task.compact", { task: "t1" });
  await engine.say("Look again");
  expect(world.requests().at(-1).body.messages).toHaveLength(1);
  expect(shown()).toEqual(all);

  await engine.run("No image yet", { mode: "question" });
  await engine.request("task.say", { task: "t2", text: "Now", images: [{ name: "a", base64: all[0] }] });
  await engine.wait("t2");
  const { entries } = await engine.request("task.log", { task: "t2", limit: 100 });
  expect(entries.flatMap(({ miss }) => miss?.cause ?? [])).toEqual(["first image"]);

  await world.json("say", "t2", "Wide", "--follow", "--attach", sample("too-wide.png"));
  expect(world.heard("t2")).toContain("too-wide.png, 8001x1 pixels, scaled to 2000x1.");

  writeFiles(world.repo, { "huge.png": Buffer.alloc(24_000_001) });
  const huge = await world.pitwall(["run", "Go", "--attach", "huge.png"]);
  expect(huge).toMatchObject({ code: 2, stderr: expect.stringContaining("over 24 MB") });
  for (const [data, problem] of [
    [btoa("plain text"), "is not a PNG"],
    [all[0].slice(0, 60), "damaged or incomplete"],
  ])
    await expect(engine.start("Go", { images: [{ name: "x.png", base64: data }] })).rejects.toThrow(problem);
  expect(await engine.request("task.list")).toHaveLength(2);
});
