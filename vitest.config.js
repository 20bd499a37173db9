import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.{ts,tsx}"],
    exclude: ["test/slow/**", "test/kubernetes/**"],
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
