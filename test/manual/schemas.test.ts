import { test } from "vitest";
import { z } from "zod";
import { TOOLS } from "../../src/cli/actions/mcp.ts";
import { lineageTools } from "../../src/engine/features/lineage/tools.ts";
import { columnsOf } from "../../src/engine/features/lineage/warehouse/tables.ts";
import { Toolbox } from "../../src/engine/runtimes/builtin/tools/all.ts";
import { Header } from "../../src/engine/services/agents.ts";
import { plan } from "../../src/engine/tasks/plans/tool.ts";
import { OwnCase } from "../../src/protocol/eval-cases.ts";
import { PlanDraft, Subtask } from "../../src/protocol/values.ts";
import { fieldsOf, fieldTable } from "./fields.ts";
import { code, expectPage, prose, table } from "./markdown.ts";

function toolRow(name, description, { properties, required = [] }) {
  const inputs = Object.keys(properties).map((input) => code(required.includes(input) ? input : `${input}?`));
  return [code(name), inputs.join(", "), prose(description.replace(/\s+/g, " "))];
}

test("the manual's tools, views and file formats are the source's", async () => {
  const { definitions } = new Toolbox({}, { ...lineageTools({}), plan });
  const views = fieldsOf("engine/features/lineage/warehouse/tables.ts", "TABLES");
  await expectPage("schemas.md", [
    "## The agent's tools",
    table(
      ["Tool", "Input", "What the model is told"],
      definitions.map(({ name, description, input_schema }) => toolRow(name, description, input_schema)),
    ),
    "## Tools of `pitwall mcp`",
    table(
      ["Tool", "Input", "What the assistant is told"],
      Object.entries(TOOLS).map(([name, { description, input }]) =>
        toolRow(name, description, z.toJSONSchema(input)),
      ),
    ),
    "## Named agents",
    fieldTable(fieldsOf("engine/services/agents.ts", "Header", Header)),
    "## Plans",
    fieldTable(fieldsOf("protocol/values.ts", "PlanDraft", PlanDraft)),
    "Each subtask has:",
    fieldTable(fieldsOf("protocol/values.ts", "Subtask", Subtask)),
    "## Eval cases",
    fieldTable(fieldsOf("protocol/eval-cases.ts", "OwnCase", OwnCase)),
    "## Warehouse views",
    table(
      ["View", "A row is", "Columns"],
      views.map(({ name, doc }) => [code(name), doc, columnsOf(name).map(code).join(", ")]),
    ),
  ]);
});
