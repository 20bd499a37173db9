import path from "node:path";
import type { Results } from "../../protocol/commands.ts";
import type { RemoteStatus } from "../../protocol/commands/remote.ts";
import { QR_COLOURS, qrLines } from "../../protocol/present/qr.ts";
import {
  claudeCodeImportLines,
  exportLines,
  importLines,
  remoteLines,
} from "../../protocol/present/reports.ts";
import type { Task } from "../../protocol/state.ts";
import { plural } from "../../protocol/text.ts";
import { saveTrajectory } from "../desktop/trajectory-file.ts";
import { lineBlocks } from "../state/sheet.ts";
import type { Cockpit } from "../state/store.ts";
import { confirm, confirmAfterReply, openForm, prompt } from "./dialogs.ts";
import { type Item, showItems, showLines, showPage, showToast, showWhenReady } from "./feedback.ts";
import { select } from "./navigation.ts";

// Phones, export and import, and importing settings from Claude Code.

const EXPORT_CONTENTS = [
  { value: "the work", meaning: "Its branch, plan and memory." },
  { value: "transcripts too", meaning: "Also all that was said and printed, with known secrets masked." },
  { value: "a trajectory", meaning: "Only the conversation, as ATIF, for viewers and fine-tuning." },
];

export async function pairPhone(cockpit: Cockpit): Promise<void> {
  await showWhenReady(cockpit, cockpit.client.request("remote.on", {}), (pairing) =>
    showPairing(cockpit, pairing),
  );
}

export async function showDevices(
  cockpit: Cockpit,
  request = cockpit.client.request("remote.status", {}),
): Promise<void> {
  await showWhenReady(cockpit, request, (status) => listDevices(cockpit, status));
}

export function openExportForm(cockpit: Cockpit, task: Task): void {
  openForm(cockpit, {
    id: `${task.id} export`,
    title: `Export ${task.alias}`,
    fields: [
      { name: "file", label: "File", placeholder: "By default, named after its branch" },
      { name: "contents", label: "With", initial: "the work", options: EXPORT_CONTENTS },
    ],
    async submit({ file = "", contents }) {
      if (contents === "a trajectory") {
        const name = file.trim() || `${path.basename(task.branch)}.atif.json`;
        return showToast(cockpit, "notice", (await saveTrajectory(cockpit.client, task.id, name)).join("\n"));
      }
      const params = { task: task.id, file: file.trim() || undefined, transcripts: contents !== "the work" };
      const report = await cockpit.client.request("task.export", params);
      showToast(cockpit, "notice", [...exportLines(report), ...report.notices].join("\n"));
    },
  });
}

export function openImportForm(cockpit: Cockpit): void {
  const placeholder = "What their export wrote";
  prompt(cockpit, { title: "Import a teammate's task", label: "File", placeholder }, (file) =>
    showWhenReady(cockpit, cockpit.client.request("task.import", { file }), (report) => {
      select(cockpit, report.task.uid);
      showLines(cockpit, "An imported task", [...importLines(report), ...report.notices]);
    }),
  );
}

export function offerClaudeCodeImport(cockpit: Cockpit): Promise<void> {
  const { client } = cockpit;
  const show = (report: Results["claude-code.import"]): void =>
    showLines(cockpit, "From Claude Code", claudeCodeImportLines(report));
  return showWhenReady(cockpit, client.request("claude-code.import", {}), (offered) => {
    if (offered.found.length === 0) return show(offered);
    confirmAfterReply(cockpit, {
      title: `Take over ${plural(offered.found.length, "item")} from Claude Code?`,
      text: claudeCodeImportLines({ ...offered, skipped: [] }).join("\n"),
      proceed: async () => show(await client.request("claude-code.import", { apply: true })),
    });
  });
}

/** The QR code comes first, so that it fits on a screen of 24 rows. It needs block characters. */
function showPairing(cockpit: Cockpit, { url, notices }: Results["remote.on"]): void {
  const { ascii, plain } = cockpit.store.getState().displayOptions;
  if (ascii || plain)
    return showLines(cockpit, "Open this on a phone; whoever has it can approve", [url, ...notices]);
  const rows = qrLines(url).map((row) => `${QR_COLOURS}${row}\x1b[0m`);
  showPage(cockpit, "Scan this with a phone; whoever has it can approve", (width) => [
    { key: "code", rows, text: url },
    ...lineBlocks("words", [url, ...notices], width),
  ]);
}

function listDevices(cockpit: Cockpit, status: RemoteStatus): void {
  const confirmed = (label: string, text: string, change: () => Promise<RemoteStatus>): Item["action"] => ({
    label,
    run: () =>
      confirm(cockpit, { title: "Are you sure?", text, proceed: () => showDevices(cockpit, change()) }),
  });
  const lines = remoteLines(status);
  const firstDevice = lines.length - status.devices.length;
  const items = lines.map((line, index): Item => {
    const device = status.devices[index - firstDevice];
    const action = device
      ? confirmed("revoke", `${device.name} loses its access.`, () =>
          cockpit.client.request("remote.revoke", { device: device.id }),
        )
      : confirmed("turn the page off", "No device can connect until it is on again.", () =>
          cockpit.client.request("remote.off", {}),
        );
    return { lines: [line], action: device || status.on ? action : undefined };
  });
  showItems(cockpit, "The phone page", items);
}
