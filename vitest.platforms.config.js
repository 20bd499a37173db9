import { defineConfig } from "vitest/config";
import { ON_A_CLUSTER, project } from "./vitest.config.js";

// `.ci/full` runs these files again on other platforms. Each project needs its scripts/with-NAME.sh.

/** What every backend must pass. */
const CONFORMANCE = [
  "test/sandbox/{attach,control,engine-death,isolation,lifecycle,quotas,second-shell,shell,snapshot}.test.ts",
  "test/program/{demo,main-job}.test.ts",
  "test/mcp/piped-process.test.ts",
  "test/hosted/programs.test.ts",
];

/** These change the whole cluster, so they run by themselves. */
const CLUSTER_FAULTS = "test/kubernetes/faults.test.ts";

export default defineConfig({
  test: {
    maxWorkers: 2,
    projects: [
      project("old-git", 2, {
        include: [
          "test/branches/{sync,own-commits,editor,overlaps}.test.ts",
          "test/cleanup/landed.test.ts",
          "test/environment/{repositories,uncommitted}.test.ts",
          "test/faults/landing.test.ts",
          "test/lineage/{why,rewrites}.test.ts",
          "test/program/{land,plans}.test.ts",
          "test/sandbox/snapshot.test.ts",
        ],
      }),
      // The first tests also wait for the host to build the image.
      project("remote-docker", 10, {
        include: [
          ...CONFORMANCE,
          "test/hosts/*.suite.ts",
          "test/sandbox/docker-{images,services}.test.ts",
          "test/slow/environment.test.ts",
        ],
      }),
      project("kubernetes", 5, {
        include: [...CONFORMANCE, ON_A_CLUSTER],
        exclude: [CLUSTER_FAULTS],
        // These mostly wait for the kubelet.
        maxWorkers: 3,
        sequence: { groupOrder: 1 },
      }),
      project("kubernetes-faults", 5, { include: [CLUSTER_FAULTS], sequence: { groupOrder: 2 } }),
    ],
  },
});
