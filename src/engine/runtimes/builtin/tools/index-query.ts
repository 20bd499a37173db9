import type { Found } from "../../../../protocol/commands/search.ts";
import type { Indexes, IndexProcess, StoreCommit } from "../../../services/index/client.ts";
import { fitting } from "./files.ts";
import { rethrowAsToolError, type ToolContext, ToolError } from "./tool.ts";

const MAX_LINES = 200;

/** Asks the index about the agent's own files. An interrupt ends the wait, and the indexing goes on. */
export async function queryIndex<Item>(
  indexes: Indexes,
  { runtime: { project, store, workspace }, signal, room }: ToolContext,
  ask: (index: IndexProcess, at: StoreCommit) => Promise<Found<Item>>,
  linesOf: (items: Item[]) => string[],
): Promise<string> {
  const at = { store: store.folder, commit: await workspace.latestCheckpoint() };
  signal.throwIfAborted();
  const { items, notices } = await new Promise<Found<Item>>((resolve, reject) => {
    const abort = (): void => reject(new ToolError("The call was interrupted."));
    signal.addEventListener("abort", abort);
    ask(indexes.of(project.root), at)
      .then(resolve, reject)
      .finally(() => signal.removeEventListener("abort", abort));
  }).catch(rethrowAsToolError);
  const shown = fitting(linesOf(items), MAX_LINES, room);
  const remarks =
    shown.length < items.length
      ? [`${items.length - shown.length} more are left out. grep finds them.`, ...notices]
      : notices;
  return [...(items.length > 0 ? shown : ["Nothing found."]), ...remarks.map((remark) => `[${remark}]`)].join(
    "\n",
  );
}
