import type { Results } from "../../protocol/commands.ts";
import { budgetLines, contextLines, costLines } from "../../protocol/present/reports.ts";
import { terminalOf } from "../../protocol/terminal.ts";
import { dollars, plural } from "../../protocol/text.ts";
import { cacheByWidth } from "../state/memo.ts";
import { type Block, headingBlock, lineBlocks } from "../state/sheet.ts";
import type { View } from "../state/store.ts";
import { styled } from "../text/lines.ts";

const BARS = "▁▂▃▄▅▆▇█";

export const cost: View = {
  name: "Cost",
  async load({ client }, { id: task, binding }) {
    const terminal = terminalOf(binding);
    if (terminal?.signIn) {
      const text = `${terminal.title} uses its own sign-in, so pitwall meters nothing, and no budget holds.`;
      return cacheByWidth((width) => lineBlocks("cost", [text], width));
    }
    const [turns, bill, context, ...budgets] = await Promise.all([
      client.request("task.turns", { task }),
      client.request("cost", { task }),
      client.request("task.context", { task }),
      client.request("budget.task", { task, change: {} }),
      client.request("budget.day", { change: {} }),
    ]);
    return cacheByWidth((width) => [
      ...trends(turns, width),
      headingBlock("Tokens and cache", width, turns.length === 0),
      ...lineBlocks("cost", costLines(bill), width),
      headingBlock("Context", width),
      ...lineBlocks("context", contextLines(context), width),
      headingBlock("Budgets", width),
      ...lineBlocks("budgets", budgets.flatMap(budgetLines), width),
    ]);
  },
};

/** Where several values share a cell, it shows the largest, so that no cache miss is averaged away. */
export function sparkline(values: number[], width: number): string {
  const each = Math.ceil(values.length / width);
  const cells = Array.from({ length: Math.ceil(values.length / each) }, (_, cell) =>
    Math.max(...values.slice(cell * each, (cell + 1) * each)),
  );
  const most = Math.max(...cells) || 1;
  return cells.map((value) => BARS.charAt(Math.round((value / most) * (BARS.length - 1)))).join("");
}

function trends(turns: Results["task.turns"], width: number): Block[] {
  if (turns.length === 0) return [];
  const peak = (values: number[]): number => values.reduce((most, value) => Math.max(most, value), 0);
  const trend = (title: string, values: number[], first: boolean): Block[] => [
    headingBlock(title, width, first),
    { key: `${title} bars`, rows: [styled(sparkline(values, width), "cyan")], text: values.join(" ") },
  ];
  const costs = turns.flatMap(({ usd }) => usd ?? []);
  const prompts = turns.map(({ prompt }) => prompt);
  const priced = costs.length === turns.length;
  return [
    ...(priced
      ? trend(`Cost of each of ${plural(turns.length, "turn")}, up to ${dollars(peak(costs))}`, costs, true)
      : []),
    ...trend(`Size of each prompt, up to ${peak(prompts).toLocaleString("en-US")} tokens`, prompts, !priced),
  ];
}
