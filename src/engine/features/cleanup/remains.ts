import { rm, stat } from "node:fs/promises";
import { isFinished } from "../../../protocol/state.ts";
import type { Backend } from "../../../sandbox/backend.ts";
import { folderCaches } from "../../../sandbox/backends/caches.ts";
import type { Engine } from "../../server/engine.ts";
import { isGone } from "../../services/git/checkout.ts";
import { hostOf } from "../../workspace/sandboxes.ts";
import type { Survey } from "./survey.ts";

export interface Garbage extends Survey {
  what: string;
  /** May still answer with a reason to keep it. */
  remove: () => Promise<unknown>;
}

/** Package caches and indexes, which can be made again. A project's commits stay, as its disk may only be unplugged. */
export async function* remainsOfGoneProjects(engine: Engine, backends: Backend[]): AsyncGenerator<Garbage> {
  const { projects, tasks } = engine.journal.state;
  const busy = new Set(Object.values(tasks).flatMap((task) => (isFinished(task.state) ? [] : task.project)));
  const gone = Object.values(projects).filter(({ id, root }) => !busy.has(id) && isGone(root));
  const local = folderCaches(hostOf(engine.folders.state, { hostEnv: {}, workspaces: "auto" }));
  for (const caches of [local, ...backends.flatMap((backend) => backend.caches ?? [])]) {
    for (const name of await caches.list()) {
      const project = Object.values(projects).find(({ id }) => name.startsWith(`${id}-`));
      const kind = name.slice((project?.id.length ?? 0) + 1);
      // Agents and their code could write to these, so nothing reads them any more.
      const isOld = kind === "agent" || kind === "check";
      if (!project || !(isOld || gone.includes(project))) continue;
      yield {
        what: `the ${isOld ? `${kind}s' old` : kind} package cache for ${project.root}`,
        bytes: await caches.measure(name),
        risk: null,
        async remove() {
          if (!isOld) await engine.sandboxes.prewarmed.drop();
          await caches.remove(name);
        },
      };
    }
  }

  for (const { root, files } of (await engine.indexes.stored()).filter((index) => isGone(index.root))) {
    const sizes = await Promise.all(
      files.map((file) =>
        stat(file).then(
          ({ size }) => size,
          () => 0,
        ),
      ),
    );
    yield {
      what: `the search index of ${root}`,
      bytes: sizes.reduce((sum, size) => sum + size, 0),
      risk: null,
      async remove() {
        await engine.indexes.stop(root);
        for (const file of files) await rm(file, { force: true });
      },
    };
  }
}
