import type { Client } from "../../../protocol/client.ts";
import type { LogEntry } from "../../../protocol/events.ts";
import { narrate } from "../../../protocol/present/narration.ts";
import { plural } from "../../../protocol/text.ts";
import { commandButton } from "../actions.ts";
import { h } from "../dom.ts";
import { loader } from "../load.ts";
import type { View } from "../store.ts";
import { versionOf } from "./standing.ts";

const PAGE = 200;
const OUTPUT_LINES = 4;
/** Within this distance of the end, the view follows what arrives. */
const FOLLOW_PX = 80;

/** The task's conversation. It asks for what follows its last entry, so it has no gap after a sleep. */
export function activityView(task: string): View {
  const rows = h("div", "stack activity");
  let range: { first: number; last: number } | undefined;

  const earlier = commandButton("Show earlier", "", async (client) => {
    const { entries } = await client.request("task.log", { task, before: range?.first, limit: PAGE });
    const fromEnd = element.scrollHeight - element.scrollTop;
    if (range) range.first = entries[0]?.seq ?? range.first;
    earlier.hidden = entries.length < PAGE;
    rows.prepend(...entries.flatMap(rowOf));
    element.scrollTop = element.scrollHeight - fromEnd;
    return null;
  });
  earlier.hidden = true;
  const element = h("div", "scroll stack", earlier, rows);

  async function loadLater(client: Client): Promise<void> {
    const after = range?.last;
    const { entries } = await client.request("task.log", { task, after, limit: PAGE });
    const [first, last] = [entries[0], entries.at(-1)];
    if (!first || !last) return;
    const follows = element.scrollHeight - element.scrollTop - element.clientHeight < FOLLOW_PX;
    range = { first: range?.first ?? first.seq, last: last.seq };
    if (after === undefined) earlier.hidden = entries.length < PAGE;
    rows.append(...entries.flatMap(rowOf));
    if (follows) element.scrollTop = element.scrollHeight;
    if (after !== undefined && entries.length === PAGE) await loadLater(client);
  }

  const load = loader(loadLater);
  return {
    element,
    update({ engine, client }) {
      const shown = engine.tasks[task];
      if (shown) load(client, versionOf(engine, shown));
    },
  };
}

function rowOf(entry: LogEntry): HTMLElement[] {
  const told = narrate(entry);
  const text = told?.text.trimEnd();
  if (!told || !text) return [];
  const lines = text.split("\n");
  const hidden = told.voice === "output" ? lines.length - OUTPUT_LINES : 0;
  const by = told.voice === "person" && "by" in entry && entry.by;
  return [
    h(
      "div",
      `entry ${told.voice}`,
      entry.ofSubtask && h("p", "meta", entry.ofSubtask),
      hidden > 1 &&
        h(
          "details",
          {},
          h("summary", {}, `${plural(hidden, "line")} before these`),
          lines.slice(0, hidden).join("\n"),
        ),
      hidden > 1 ? lines.slice(hidden).join("\n") : text,
      by && h("p", "meta", `${by.name} · ${by.channel} · ${new Date(entry.at).toTimeString().slice(0, 5)}`),
    ),
  ];
}
