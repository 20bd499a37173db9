import { defineConfig } from "vitest/config";

// What needs another machine. Run it under scripts/with-remote-docker.sh.
export default defineConfig({
  test: {
    include: [
      "test/hosts/*.suite.ts",
      "test/sandbox/{attach,control,engine-death,isolation,lifecycle,quotas,second-shell,shell}.test.ts",
      "test/sandbox/docker-{images,services}.test.ts",
      "test/program/main-job.test.ts",
      "test/mcp/piped-process.test.ts",
      "test/hosted/programs.test.ts",
      "test/slow/environment.test.ts",
    ],
    // The first tests also wait for the host to build the image.
    testTimeout: 600_000,
    hookTimeout: 600_000,
    maxWorkers: 2,
    env: { PITWALL_EMBEDDINGS: "off" },
  },
});
