import { expect, vi } from "vitest";
import { bash } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld } from "../support/world.ts";

// One test has a dozen tasks, and each runs its check in up to four sandboxes.
vi.setConfig({ testTimeout: 600_000 });

/** How a task ended, in the words of the manual's table. */
export function outcomeOf({ state, verified, changedTests, reason }) {
  if (state === "waiting")
    return /only because|pass only beside|but with the work/.test(reason) ? "asks" : reason;
  if (state !== "done") return state;
  return verified ? "verified" : changedTests ? "changed tests" : "not verified";
}

/** Runs each case's command as an agent's whole work, and expects the outcome that it is listed under. */
export async function expectOutcomes({ files, check, config }, expected) {
  const cases = Object.entries(expected).flatMap(([outcome, works]) =>
    Object.entries(works).map(([name, command]) => ({ name, command, outcome })),
  );
  const world = await createWorld({
    files,
    config: { agents: { checkAttempts: 1 }, ...config },
    plays: Object.fromEntries(cases.map(({ command }, at) => [`<${at}>`, [bash(command)]])),
  });
  const engine = direct(world);
  const ended = await Promise.all(cases.map((_, at) => engine.run(`case <${at}>`, { check })));
  const byName = (value) => Object.fromEntries(cases.map((each, at) => [each.name, value(each, at)]));
  expect(byName((_, at) => outcomeOf(ended[at]))).toEqual(byName(({ outcome }) => outcome));
  return { world, tasks: byName((_, at) => ended[at]) };
}
