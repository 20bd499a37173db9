import { checkpointLines } from "../../protocol/reports.ts";
import { confirmRewind } from "../actions/work.ts";
import type { Block } from "../sheets/sheet.ts";
import { fit, safeLine, spread } from "../text/lines.ts";
import { dim } from "../text/style.ts";
import type { View } from "./view.ts";

export const checkpoints: View = {
  name: "Checkpoints",
  async load({ client }, task) {
    const all = await client.request("task.checkpoints", { task: task.id });
    const lines = checkpointLines(all);
    return (width) =>
      all
        .map((checkpoint, index): Block => {
          const line = safeLine(lines[index] ?? "");
          const shown = { key: String(checkpoint.number), text: `${line} (${checkpoint.commit})` };
          if (index === all.length - 1)
            return { ...shown, rows: [spread(line, dim("now"), Math.min(width, 100))] };
          return {
            ...shown,
            rows: [fit(line, width)],
            action: { label: "rewind to here", run: (cockpit) => confirmRewind(cockpit, task, checkpoint) },
          };
        })
        .reverse();
  },
};
