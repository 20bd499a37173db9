import { readFileSync, rmSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { sessionOf } from "../lineage/shop.ts";
import { openTerminal } from "../support/terminal.ts";
import { writeFiles } from "../support/world.ts";
import { AGENT_FILE, LESSON, worldWithProposal } from "./proposal.ts";

test("a proposal is tried before it is saved, and the trial counts for the version that it makes", async () => {
  const { world, rating, addCases } = await worldWithProposal();
  const { pitwall, json } = world;
  const written = world.read(AGENT_FILE);
  const tryIt = ["review", "accept", rating, "--try"];
  expect(await pitwall(tryIt)).toMatchObject({ code: 2, stderr: expect.stringContaining("eval make") });
  expect((await pitwall([...tryIt, "--cases", "none.jsonl"])).stderr).toContain(
    "There is no file none.jsonl",
  );

  addCases();
  const sent = world.model.requests.length;
  expect(await pitwall(tryIt)).toMatchObject({
    code: 3,
    stderr: expect.stringMatching(/made\/history.jsonl[^]*about \$[^]*add --yes/),
  });
  expect(world.model.requests).toHaveLength(sent);
  const tried = await pitwall([...tryIt, "--yes", "--json"]);
  expect([tried.code, world.read(AGENT_FILE)], tried.stderr).toEqual([3, written]);
  expect(JSON.parse(tried.stdout).trial.comparisons).toMatchObject([{ pairs: 1, onlyA: 0, onlyB: 1 }]);
  // What was only proposed is not the agent's latest version.
  const { agentVersion: before } = await sessionOf(world, "t1");
  expect((await json("agents", "show", "quick")).version).toBe(before);

  // A person is offered the trial unasked. This one is paid for, and what it did not try is not saved.
  const paid = world.model.requests.length;
  const accept = async (meanwhile, expected) => {
    const terminal = openTerminal(world, ["review", "accept", rating]);
    await terminal.see(/quick \(proposed\) against quick: \+100 points[^]*Save the change\? \[y\/N\]/);
    meanwhile();
    terminal.type("y");
    terminal.press("Enter");
    await terminal.see(expected);
  };
  await accept(() => writeFiles(world.repo, { [AGENT_FILE]: "Be slow.\n" }), "has changed meanwhile");
  writeFiles(world.repo, { [AGENT_FILE]: written });
  await accept(() => undefined, "It is what r1 tried");
  expect(world.model.requests).toHaveLength(paid);
  expect(readFileSync(path.join(world.repo, AGENT_FILE), "utf8")).toContain(LESSON);

  const compared = await json("agents", "compare", before, "quick");
  expect(compared).toMatchObject({
    a: { tasks: 1 },
    b: { tasks: 0 },
    experiment: { runs: ["r1"], pairs: 1, a: { solved: 0 }, b: { solved: 1 }, difference: 1, better: null },
  });
  await json("run", "Look again", "--agent", "quick");
  expect((await sessionOf(world, "t2")).agentVersion).toBe(compared.b.version);
  expect((await pitwall(["agents", "compare", "quick", before])).stdout).toMatch(
    /^An experiment[^]*solved +1 of 1 +0 of 1[^]*-100 points \(95% interval[^]*too few cases[^]*Only a record/,
  );
  expect((await json("agents", "compare", "quick", "quick")).experiment).toBeNull();

  const manual = readFileSync(path.join(import.meta.dirname, "../../docs/evals.md"), "utf8");
  const [example] = /SELECT r\.alias[^]*?(?=\nSQL)/.exec(manual);
  const rows = await json("query", example);
  expect(rows).toMatchObject([0, 1].map((n) => ({ alias: "r1", agent: "quick", proposed: n, solved: n })));
  await pitwall(["engine", "stop"]);
  for (const end of ["", "-wal", "-shm"])
    rmSync(path.join(world.home, `warehouse.db${end}`), { force: true });
  expect(await json("query", example)).toEqual(rows);
});
