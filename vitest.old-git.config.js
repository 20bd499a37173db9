import ordinary from "./vitest.config.js";

// The tests that lean most on git, for scripts/with-old-git.sh.
const include = [
  "test/branches/{sync,own-commits,editor,overlaps}.test.ts",
  "test/cleanup/landed.test.ts",
  "test/environment/{repositories,uncommitted}.test.ts",
  "test/faults/landing.test.ts",
  "test/lineage/{why,rewrites}.test.ts",
  "test/program/{land,plans}.test.ts",
];

export default { test: { ...ordinary.test, include, exclude: [] } };
