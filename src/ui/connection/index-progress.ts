import { indexProgress } from "../../protocol/search.ts";
import type { Cockpit } from "../store.ts";

const POLL_MS = 1000;

/** Shows how far the index has come. It asks after whatever may have started indexing, and for as long as that goes on. */
export function followIndex(cockpit: Cockpit): () => void {
  const { store } = cockpit;
  let timer: NodeJS.Timeout | undefined;
  let stopped = false;

  async function ask(): Promise<void> {
    // Outside a repository there is no index, and nothing to show.
    const indexing = await cockpit.client.request("index.status", {}).then(indexProgress, () => null);
    timer = undefined;
    if (stopped) return;
    if (indexing !== store.getState().indexing) store.setState({ indexing });
    if (indexing !== null) askSoon();
  }

  function askSoon(): void {
    timer ??= setTimeout(() => void ask(), POLL_MS);
  }

  askSoon();
  const unsubscribe = store.subscribe(({ engine, dialog }, before) => {
    if (
      (dialog?.kind === "form" && dialog !== before.dialog) ||
      engine.counts.tasks !== before.engine.counts.tasks
    )
      askSoon();
  });
  return () => {
    stopped = true;
    clearTimeout(timer);
    unsubscribe();
  };
}
