import { monitorEventLoopDelay } from "node:perf_hooks";
import { expect, test, vi } from "vitest";
import { Overlaps } from "../../src/engine/features/overlaps/overlaps.ts";
import { treeWith } from "../../src/engine/services/git/commits.ts";
import { ENGINE_IDENTITY, Git } from "../../src/engine/services/git/git.ts";
import { Store } from "../../src/engine/services/git/store.ts";
import { EMPTY_STATE } from "../../src/protocol/state.ts";
import { scratchFolder } from "../support/world.ts";

test("100 tasks, two of 5,000 files: a request has a limit of merges, and a repeat runs no git", async () => {
  const store = new Store(scratchFolder(), "project");
  await store.create("sha1");
  async function commit(parents, paths, text) {
    const blob = await store.run(["hash-object", "-w", "--stdin"], { input: text });
    const tree = await treeWith(
      store,
      parents[0] ?? null,
      paths.map((path) => ({ path, mode: "100644", blob })),
    );
    return store.commit(tree, parents, "Work", ENGINE_IDENTITY);
  }
  const base = { commit: await commit([], ["shared"], "base\n"), branch: null };
  const many = Array.from({ length: 5000 }, (_, at) => `many/${at}`);
  const tasks = {};
  for (let at = 0; at < 100; at++) {
    const head = await commit([base.commit], at < 2 ? many : [at < 28 ? "shared" : `own${at}`], `${at}\n`);
    const unset = { binding: {}, parent: null, plan: null, landed: null, merging: null };
    tasks[`t${at}`] = {
      id: `t${at}`,
      alias: `t${at}`,
      mode: "hands-off",
      state: "done",
      base,
      head,
      ...unset,
    };
  }
  const journal = { state: { ...EMPTY_STATE, tasks }, eventsOfType: () => [] };
  const jobOf = (id) => ({ task: tasks[id], store, repo: store, workspace: {} });
  const overlaps = new Overlaps(journal, { jobOf });
  async function look() {
    const [started, stalls] = [performance.now(), monitorEventLoopDelay()];
    stalls.enable();
    const comparisons = await overlaps.compare(Object.values(tasks), 600_000);
    console.log(
      `${Math.round(performance.now() - started)} ms, longest stall ${Math.round(stalls.max / 1e6)} ms`,
    );
    stalls.disable();
    const verdicts = Object.values(comparisons).flatMap((each) =>
      each.overlaps.map(({ conflicts }) => conflicts),
    );
    return { comparisons, untried: verdicts.filter((verdict) => verdict === null).length };
  }

  // 26 tasks make 325 pairs, and the two large ones another.
  const { comparisons, untried } = await look();
  expect(untried).toBe(2 * 26);
  expect(comparisons.t0.overlaps).toMatchObject([{ task: "t1", moreFiles: 4900, conflicts: true }]);
  expect(comparisons.t0.diffstat).toEqual({ files: 5000, added: 5000, removed: 0 });
  expect((await look()).untried).toBe(0);
  const git = vi.spyOn(Git.prototype, "attempt");
  await look();
  expect(git).not.toHaveBeenCalled();
});
