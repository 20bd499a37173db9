import { defineConfig } from "vitest/config";
import { LONG } from "./vitest.config.js";

export default defineConfig({
  test: {
    include: ["test/slow/**/*.test.ts", ...LONG],
    testTimeout: 30 * 60_000,
    hookTimeout: 30 * 60_000,
    maxWorkers: 2,
    env: { PITWALL_EMBEDDINGS: "off" },
  },
});
