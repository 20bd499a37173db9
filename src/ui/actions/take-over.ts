import { takeoverLines } from "../../protocol/habits.ts";
import { plural } from "../../protocol/text.ts";
import type { Cockpit } from "../store.ts";
import { confirmLate } from "./confirm.ts";
import { whenAnswered } from "./late.ts";
import { showLines } from "./report.ts";

const TITLE = "From Claude Code";

export function offerTakeover(cockpit: Cockpit): Promise<void> {
  const { client } = cockpit;
  return whenAnswered(cockpit, client.request("claude-code.import", {}), (offered) => {
    if (offered.found.length === 0) return showLines(cockpit, TITLE, takeoverLines(offered));
    confirmLate(cockpit, {
      title: `Take over ${plural(offered.found.length, "item")} from Claude Code?`,
      text: takeoverLines({ ...offered, skipped: [] }).join("\n"),
      proceed: async () =>
        showLines(cockpit, TITLE, takeoverLines(await client.request("claude-code.import", { apply: true }))),
    });
  });
}
