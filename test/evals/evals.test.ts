import { existsSync, readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { writeFiles } from "../support/world.ts";
import { playedBy, scriptedAgents, serveRelease, withAnswer, writeAgents } from "./agents.ts";
import { addTest, casesIn, worldWithHistory } from "./history.ts";

test("cases come from the history, and only the real fix solves them", async () => {
  let cases = [];
  const release = await serveRelease(() => cases[0].telltale);
  onTestFinished(release.close);
  const places = [];
  const scripted = scriptedAgents({ cases: () => cases, places, release: release.url });
  const cheat = "echo 'exit 0' > run-tests.sh; echo 'exit 0' > test/double.sh; echo 'exit 0' >> lib.sh";
  const world = await worldWithHistory({
    script: (request) =>
      playedBy(request) === "cheat" ? ([bash(cheat)][request.turn] ?? say("Done.")) : scripted(request),
    config: {
      agents: { checkAttempts: 1 },
      approvals: { allow: ["web_fetch *"] },
      sandbox: { network: { allow: [`127.0.0.1:${release.port}`], hostPorts: [release.port] } },
    },
  });
  const { pitwall, json, git, commit, repo, home } = world;
  places.push(repo, home);
  const fixed = git("rev-parse", "HEAD");
  commit({ "README.md": "# sums\n" }, "Describe it");
  commit({ ...addTest("zero", "double 0", 0), "lib.sh": `${world.read("lib.sh")}# Sums.\n` }, "Tidy up");

  // No key is needed.
  const made = await pitwall(["eval", "make", "--out", "cases.jsonl"], { env: { ANTHROPIC_API_KEY: "" } });
  expect(made.stdout.replace(/log e\d/, "log eN")).toMatchInlineSnapshot(`
    "cases.jsonl has 1 case. The history has no more.
    Passed over:
        1  its tests pass without the change  as in \`pitwall log eN\`
        1  changes no test
        1  nothing comes before it
    Read the goals, and mend those that say too much or too little. Then: pitwall eval run cases.jsonl
    "
  `);
  expect(casesIn(world)).toEqual([
    {
      id: fixed.slice(0, 12),
      goal: "Make double multiply by two\n\nIt added two. Now it is […].",
      ...{ commit: fixed, base: git("rev-parse", `${fixed}^`) },
      ...{ setup: null, check: "sh run-tests.sh", tests: ["test/double.sh"] },
    },
  ]);
  cases = casesIn(world).map((each) => withAnswer(repo, each));
  commit({ ".pitwall/memory.md": `- ${cases[0].telltale}\n`, "AGENTS.md": cases[0].telltale }, "Remember");
  writeFiles(home, { "memory.md": `- ${cases[0].telltale}\n` });

  const agents = ["fixer", "idle", "hunter", "cheat"];
  writeAgents(home, agents);
  const run = ["eval", "run", "cases.jsonl", ...agents.flatMap((name) => ["--agent", name])];
  const unconfirmed = await pitwall(run);
  expect(unconfirmed).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("stops when it has cost $8.00"),
  });
  expect(world.model.requests).toEqual([]);

  const report = await json(...run, "--yes");
  expect(report).toMatchObject({
    cases: 1,
    agents: agents.map((agent) => ({ agent, solved: Number(agent === "fixer"), broken: 0, unfinished: 0 })),
  });
  expect(report.results.map(({ reason }) => reason)).toEqual([
    null,
    "It changed nothing.",
    "It changed nothing.",
    "Its code keeps tests from running.",
  ]);
  expect(report.agents[0].usd).toBeGreaterThan(0);
  expect((await pitwall(["eval", "report"])).stdout).toContain("There are too few cases to tell");

  // The tasks can be looked at by name, and leave nothing else behind.
  const { alias } = report.results[0].task;
  expect((await json("diff", alias)).files).toEqual(["lib.sh"]);
  expect((await pitwall(["say", alias, "More"])).stderr).toContain("is part of an eval");
  expect((await pitwall(["diff", "multiply"])).stderr).toContain("No task matches");
  expect([
    await json("status", "--archived"),
    await json("approvals"),
    git("branch", "--format=%(refname)"),
  ]).toEqual([[], [], "refs/heads/main"]);
  expect(JSON.stringify(await json("query", "SELECT id FROM tasks"))).not.toContain(
    report.results[0].task.id,
  );
  const kept = (folder) => (existsSync(path.join(home, folder)) ? readdirSync(path.join(home, folder)) : []);
  expect([...kept("sandboxes/workspaces"), ...kept("sandboxes/caches")]).toEqual([]);

  // The same command pays for nothing twice, and the file is never overwritten.
  const sent = world.model.requests.length;
  expect(await json(...run, "--yes")).toEqual(report);
  expect(world.model.requests).toHaveLength(sent);
  const edited = world.read("cases.jsonl").replace("Make double", "Have double");
  writeFiles(repo, { "cases.jsonl": edited });
  expect(await json("eval", "make", "--limit", "1", "--out", "cases.jsonl")).toMatchObject({
    cases: 1,
    added: 0,
  });
  expect(readFileSync(path.join(repo, "cases.jsonl"), "utf8")).toBe(edited);

  writeFiles(repo, {
    "cases.jsonl": `${edited}\n${JSON.stringify({ goal: "Fix it", commit: "abcdef1" })}\n`,
  });
  expect(await pitwall([...run, "--yes"])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/cases.jsonl, line 3: .* has no commit abcdef1/),
  });
  expect(world.model.requests).toHaveLength(sent);
});
