import { defineConfig } from "vitest/config";

/** These run with test/slow, so that `.ci/run` stays under half an hour on two cores. */
export const LONG = [
  "test/branches/{editor,own-commits,pull-requests}.test.ts",
  "test/checks/left-out.test.ts",
  "test/context/{explore,faults}.test.ts",
  "test/faults/{carried-edits,kills,landings}.test.ts",
  "test/lineage/{review,rewrites,team}.test.ts",
  "test/program/{model-service,package-cache}.test.ts",
  "test/providers/{conformance,switching}.test.ts",
  "test/remote/{page,review}.test.ts",
  "test/sandbox/{docker-images,docker-services,keeper}.test.ts",
  "test/sharing/{handover,image}.test.ts",
  "test/tools/waiting.test.ts",
];

export default defineConfig({
  test: {
    include: ["test/**/*.test.{ts,tsx}"],
    exclude: ["test/slow/**", "test/kubernetes/**", ...LONG],
    // Only a hang should reach these: tests wait for events, and real sandboxes are slow on a busy machine.
    testTimeout: 120_000,
    hookTimeout: 600_000,
    maxWorkers: 2,
    // Where no Docker engine answers, the files about Docker alone hold no test. `.ci/run` insists on one.
    passWithNoTests: true,
    // No test fetches an embedding model, even through an engine in its own process.
    env: { PITWALL_EMBEDDINGS: "off" },
  },
});
