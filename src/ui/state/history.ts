import { readFileSync, writeFileSync } from "node:fs";
import writeFileAtomic from "write-file-atomic";
import { z } from "zod";
import { ApprovalMode, Provider } from "../../protocol/values.ts";
import type { FieldDraft } from "./dialogs.ts";
import { textOf } from "./draft.ts";
import type { Cockpit } from "./store.ts";

// The history of sent messages, and its file, `cockpit.json`, which also holds the time of the last visit
// and the new-task form's choices.

const MAX_ENTRIES = 200;
const SAVE_EVERY_MS = 60_000;

/** What the person last chose in the new-task form. `configured` is the model that the config had then. */
const TaskChoices = z
  .object({
    approvals: ApprovalMode,
    provider: Provider,
    model: z.string(),
    configured: z.string(),
    usd: z.number(),
    agent: z.string(),
  })
  .partial();
export type TaskChoices = z.infer<typeof TaskChoices>;

/** No task depends on it, so a damaged file counts as empty. */
const HistoryFile = z.looseObject({
  lastVisit: z.number().catch(0),
  history: z.array(z.string()).catch([]),
  taskChoices: z.record(z.string(), TaskChoices.catch({})).catch({}),
});

/** Appends `messages` to the history, and removes their earlier copies. */
export function withLatest(history: string[], messages: string[]): string[] {
  if (messages.length === 0) return history;
  return [...history.filter((old) => !messages.includes(old)), ...new Set(messages)].slice(-MAX_ENTRIES);
}

/** A form's unsent messages, including any that a history entry has replaced. Never a secret. */
export function unsentMessages(entries: Record<string, FieldDraft>): string[] {
  return Object.values(entries)
    .filter(({ kind }) => kind === "message")
    .flatMap((entry) => [textOf(entry), entry.recalled?.typed ?? ""])
    .filter((text) => text.trim() !== "");
}

export function readHistoryFile(file: string): z.infer<typeof HistoryFile> {
  try {
    return HistoryFile.parse(JSON.parse(readFileSync(file, "utf8")));
  } catch {
    return HistoryFile.parse({});
  }
}

/** Saves sent and unsent messages, and the time. Reads the file before each write, as other cockpits share it. */
export function persistHistory({ store, host }: Cockpit, file: string): () => void {
  let savedAt = 0;
  function save(sent: string[] = [], chosen: Record<string, TaskChoices> = {}): void {
    savedAt = host.now();
    const saved = readHistoryFile(file);
    const history = withLatest(saved.history, sent);
    const taskChoices = { ...saved.taskChoices, ...chosen };
    const json = JSON.stringify({ ...saved, lastVisit: savedAt, history, taskChoices });
    try {
      // No fsync, as this runs while a key is handled.
      // The library's own write ignores a short count, and would leave a truncated file on a full disk.
      const tmpfileCreated = (draft: string): void => writeFileSync(draft, json);
      writeFileAtomic.sync(file, "", { mode: 0o600, fsync: false, tmpfileCreated });
    } catch {
      // A full disk must not close the cockpit, which is where the engine reports it.
    }
  }
  store.setState({ taskChoices: readHistoryFile(file).taskChoices });
  const unsubscribe = store.subscribe((state, before) => {
    if (state.taskChoices !== before.taskChoices) {
      const changed = Object.entries(state.taskChoices).filter(
        ([root, own]) => own !== before.taskChoices[root],
      );
      save([], Object.fromEntries(changed));
    }
    const { history } = state;
    if (history !== before.history)
      save(history.filter((entry) => entry === history.at(-1) || !before.history.includes(entry)));
    else if (state.lastKeyAt - savedAt > SAVE_EVERY_MS) save();
  });
  return () => {
    unsubscribe();
    save(Object.values(store.getState().drafts).flatMap(unsentMessages));
  };
}
