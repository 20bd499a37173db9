import { defineConfig } from "vitest/config";

const patience = { testTimeout: 300_000, hookTimeout: 300_000, env: { PITWALL_EMBEDDINGS: "off" } };

// For scripts/with-kubernetes.sh. Where it has started a cluster, that is the only backend under test.
export default defineConfig({
  test: {
    projects: [
      {
        test: {
          ...patience,
          name: "conformance",
          include: [
            "test/sandbox/{attach,control,engine-death,isolation,lifecycle,quotas,second-shell,shell}.test.ts",
            "test/program/main-job.test.ts",
            "test/mcp/piped-process.test.ts",
            "test/hosted/programs.test.ts",
            "test/kubernetes/pods.test.ts",
          ],
          // These mostly wait for the kubelet.
          maxWorkers: 3,
        },
      },
      {
        // By themselves, since they change the whole cluster.
        test: {
          ...patience,
          name: "faults",
          include: ["test/kubernetes/faults.test.ts"],
          sequence: { groupOrder: 1 },
        },
      },
    ],
  },
});
