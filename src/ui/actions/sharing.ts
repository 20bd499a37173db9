import { exportLines, importLines } from "../../protocol/sharing.ts";
import type { Task } from "../../protocol/state.ts";
import { toolsLines } from "../../protocol/tools.ts";
import type { Cockpit } from "../store.ts";
import { scopeOf } from "./code.ts";
import { openForm } from "./forms.ts";
import { whenAnswered } from "./late.ts";
import { select } from "./navigation.ts";
import { prompt } from "./pages.ts";
import { showLines, tell } from "./report.ts";

const CONTENTS = [
  { value: "the work", meaning: "Its branch, plan and memory." },
  { value: "transcripts too", meaning: "Also all that was said and printed, with known secrets masked." },
];

export function composeExport(cockpit: Cockpit, task: Task): void {
  openForm(cockpit, {
    id: `${task.id} export`,
    title: `Export ${task.alias} for a teammate`,
    fields: () => [
      { name: "file", label: "File", initial: "", placeholder: "By default, named after its branch" },
      { name: "contents", label: "With", initial: "the work", options: CONTENTS },
    ],
    async submit({ file = "", contents }) {
      const wish = { task: task.id, file: file.trim() || undefined, transcripts: contents !== "the work" };
      const report = await cockpit.client.request("task.export", wish);
      tell(cockpit, "notice", [...exportLines(report), ...report.notices].join("\n"));
    },
  });
}

export function composeImport(cockpit: Cockpit): void {
  prompt(
    cockpit,
    { title: "Import a teammate's task", label: "File", placeholder: "What their export wrote" },
    (file) =>
      whenAnswered(cockpit, cockpit.client.request("task.import", { file }), (report) => {
        select(cockpit, report.task.uid);
        showLines(cockpit, "An imported task", [...importLines(report), ...report.notices]);
      }),
  );
}

export async function showTools(cockpit: Cockpit): Promise<void> {
  const request = cockpit.client.request("tools.list", { task: scopeOf(cockpit) });
  await whenAnswered(cockpit, request, (report) =>
    showLines(cockpit, "Skills and tool servers", toolsLines(report)),
  );
}
