import { checkpointLines } from "../../protocol/present/reports.ts";
import type { Task } from "../../protocol/state.ts";
import type { Checkpoint } from "../../protocol/views.ts";
import { confirm } from "../actions/dialogs.ts";
import { acknowledge } from "../actions/feedback.ts";
import type { Block } from "../state/sheet.ts";
import type { Cockpit, View } from "../state/store.ts";
import { alignEnds, dim, safeLine, truncate } from "../text/lines.ts";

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
            return { ...shown, rows: [alignEnds(line, dim("now"), Math.min(width, 100))] };
          return {
            ...shown,
            rows: [truncate(line, width)],
            action: { label: "rewind to here", run: (cockpit) => confirmRewind(cockpit, task, checkpoint) },
          };
        })
        .reverse();
  },
};

function confirmRewind(cockpit: Cockpit, task: Task, { number, after }: Checkpoint): void {
  confirm(cockpit, {
    title: `Rewind ${task.alias} to checkpoint ${number}?`,
    text: `Its files and its conversation go back to: ${after}`,
    async proceed() {
      const outcome = await cockpit.client.request("task.rewind", { task: task.id, to: number });
      acknowledge(cockpit, outcome, `Rewound ${task.alias}.`);
    },
  });
}
