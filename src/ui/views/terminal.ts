import type { LogEntry } from "../../protocol/events.ts";
import { memoizeByWidth } from "../state/memo.ts";
import { type Block, lineBlocks } from "../state/sheet.ts";
import type { View } from "../state/store.ts";
import { paragraph, prefixRows, safeTerminalRow, styled, unstyled } from "../text/lines.ts";

export const terminal: View = {
  name: "Terminal",
  follows: true,
  streams: true,
  async load({ client }, task, cols) {
    const rows = await client.request("task.terminal", { task: task.id, cols });
    if (!rows) return (width, { live }) => loggedCommands(live.logs[task.id] ?? [], width);
    const blocks = rows
      .map(safeTerminalRow)
      .map((row, index): Block => ({ key: String(index), rows: [row], text: unstyled(row) }));
    return () => blocks;
  },
};

/** Scrollback ends with its sandbox, but the journal still has the commands and their output. */
const loggedCommands = memoizeByWidth((log: LogEntry[], width): Block[] => {
  const commands = new Set<string>();
  const blocks = log.flatMap((entry): Block[] => {
    const key = String(entry.seq);
    if (entry.type === "tool.started" && entry.name === "bash") {
      commands.add(entry.call);
      const rows = prefixRows(paragraph(entry.summary, width - 2), "$ ").map((row) => styled(row, "bold"));
      return [{ key, rows, text: entry.summary, landmark: true }];
    }
    const text = entry.type === "tool.finished" && commands.has(entry.call) ? entry.content : undefined;
    return text === undefined ? [] : [{ key, rows: paragraph(text, width), text }];
  });
  return [
    ...blocks,
    ...lineBlocks("end", ["", "The sandbox is not running. These are its last commands."], width, "dim"),
  ];
});
