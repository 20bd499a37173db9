import { expect, test } from "vitest";
import { importProblem } from "../../scripts/lint-layers.js";

const graph = new Map([
  ["ui/views", new Set(["ui/state"])],
  ["engine/tasks/plans", new Set(["engine/tasks/job.ts"])],
  ["engine/tasks/job.ts", new Set(["engine/tasks/checks"])],
]);

test.each([
  ["engine/tasks/job.ts", "engine/services/git/store.ts", null],
  ["engine/tasks/job.ts", "sandbox/spec.ts", null],
  ["cli/main.ts", "ui/cockpit.tsx", null],
  ["ui/views/plan.ts", "ui/state/store.ts", null],
  ["engine/services/git/store.ts", "engine/workspace/clone.ts", /point down only/],
  ["engine/stray.ts", "engine/base/clock.ts", /point down only/],
  ["ui/views/plan.ts", "engine/base/clock.ts", /ui may not import engine/],
  ["engine/features/forge/push.ts", "engine/features/editor/worktree.ts", /may not import another/],
  ["engine/server/engine.ts", "engine/features/forge/push.ts", null],
  ["engine/server/server.ts", "engine/features/forge/push.ts", /Only the wiring/],
  ["ui/state/store.ts", "ui/views/plan.ts", /cycle.*ui\/state -> ui\/views -> ui\/state/],
  ["engine/tasks/checks/run.ts", "engine/tasks/plans/tool.ts", /cycle.*plans -> engine\/tasks\/job.ts/],
])("the linter's view of %s importing %s", (from, to, problem) => {
  expect(importProblem(graph, from, to)).toEqual(problem && expect.stringMatching(problem));
});
