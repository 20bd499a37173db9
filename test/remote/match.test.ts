import { expect, test } from "vitest";
import { matchTasks } from "../../src/protocol/match.ts";

const tasks = [
  "Fix the routing",
  "Fix the parser\nIt drops the routing table's last line, and Windows line endings.",
  "Fix the parser tests",
  "Größe der Bilder",
].map((goal, index) => ({ alias: `t${index + 1}`, goal, title: goal.split("\n")[0], parent: null }));
tasks.push({ alias: "t1/api", goal: "routing", title: "routing", parent: "t1" });

test.each([
  ["routing", "t1"],
  ["ROUT", "t1"],
  ["how's the router going?", "t1"],
  ["routes", "t1"],
  ["fix", "t1 t2 t3"],
  ["parser", "t2 t3"],
  ["fix the parser", "t2"],
  ["what about windows?", "t2"],
  ["gro\u0308ße", "t4"],
  ["T3", "t3"],
  ["t1/api", "t1/api"],
  ["t9", ""],
  ["how is t2 going?", "t2"],
  ["how is it going?", ""],
  ["routing of invoices", ""],
  [" ", ""],
])("%j finds %j", (phrase, aliases) => {
  expect(
    matchTasks(tasks, phrase)
      .map(({ alias }) => alias)
      .join(" "),
  ).toBe(aliases);
});
