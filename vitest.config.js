import { defineConfig } from "vitest/config";

// The tests have three tiers, and each file is in exactly one. A file that is not named here is in the first.
//
//   quick  `npm test`   under six minutes on two cores
//   ci     `.ci/run`    with the first, under half an hour
//   full   `.ci/full`   as long as it takes

const CI = [
  "test/attempts/race.test.ts",
  "test/branches/{issues,overlaps,references,sync,walkthrough}.test.ts",
  "test/checks/changed-tests.test.ts",
  "test/cleanup/program.test.ts",
  "test/cockpit/{attempts,branch,changed-tests,changes,cleanup,code,consent,environment}.test.ts",
  "test/cockpit/{evals,overview,pairing,tasks,terminal,views}.test.ts",
  "test/context/{cache,compaction,keep-warm,limits,results}.test.ts",
  "test/environment/{baseline,init,repair,repositories,uncommitted}.test.ts",
  "test/evals/{evals,loop}.test.ts",
  "test/faults/{full-disk,landing,leftovers,limits,lost-docker,properties,surroundings,upgrade}.test.ts",
  "test/habits/program.test.ts",
  "test/hosted/{handover,named-agents,programs,runtime}.test.ts",
  "test/lineage/{attribution,deployments,large-results,warehouse,whole-way,why}.test.ts",
  "test/machines/image.test.ts",
  "test/mcp/{oauth,odd-server,piped-process,reference-server,servers}.test.ts",
  "test/network/behind-proxy.test.ts",
  "test/program/{budgets,chat,checkpoints,consent,demo,explore,feedback,landing-queue,memory}.test.ts",
  "test/program/{pairing,plans,questions,report,restart,screenshot,second-shell,spending}.test.ts",
  "test/program/{prepared-checks,reused-pass}.test.ts",
  "test/program/{steering,turns,verification,web}.test.ts",
  "test/remote/{mcp,notify}.test.ts",
  "test/review/take-back.test.ts",
  "test/sandbox/{attach,control,docker,engine-death,lifecycle,quotas}.test.ts",
  "test/sandbox/{second-shell,shell,snapshot,unprivileged}.test.ts",
  "test/sharing/{refusals,trajectory}.test.ts",
  "test/terminal/terminal.test.ts",
  "test/tools/{find,servers}.test.ts",
];

const FULL = [
  "test/slow/**/*.test.{ts,tsx}",
  "test/branches/{editor,own-commits,pull-requests}.test.ts",
  "test/checks/left-out.test.ts",
  "test/context/{explore,faults}.test.ts",
  "test/faults/{carried-edits,landings}.test.ts",
  "test/lineage/{review,rewrites,team}.test.ts",
  "test/program/{model-service,package-cache}.test.ts",
  "test/providers/{conformance,switching}.test.ts",
  "test/remote/{page,review}.test.ts",
  "test/sandbox/{docker-images,docker-services,keeper}.test.ts",
  "test/sharing/{handover,image}.test.ts",
  "test/tools/waiting.test.ts",
];

/** These need a cluster, so vitest.platforms.config.js has them. */
export const ON_A_CLUSTER = "test/kubernetes/**/*.test.{ts,tsx}";

/** Only a hang should reach `minutes`: tests wait for events, and real sandboxes are slow on a busy machine. */
export const project = (name, minutes, options) => ({
  test: {
    name,
    testTimeout: minutes * 60_000,
    hookTimeout: Math.max(minutes, 10) * 60_000,
    // No test fetches an embedding model, even through an engine in its own process.
    env: { PITWALL_EMBEDDINGS: "off" },
    ...options,
  },
});

export default defineConfig({
  test: {
    // Where no Docker engine answers, the files about Docker alone hold no test. `.ci/run` insists on one.
    passWithNoTests: true,
    maxWorkers: 2,
    projects: [
      project("quick", 2, { include: ["test/**/*.test.{ts,tsx}"], exclude: [...CI, ...FULL, ON_A_CLUSTER] }),
      project("ci", 2, { include: CI }),
      project("full", 30, { include: FULL }),
    ],
  },
});
