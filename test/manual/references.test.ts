import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { z } from "zod";
import { assetPath } from "../../src/assets.ts";
import { defineProgram } from "../../src/cli/commands/all.ts";
import { readConfig } from "../../src/engine/base/config/file.ts";
import { ConfigFile } from "../../src/engine/base/config/schema.ts";
import { PROVIDERS } from "../../src/protocol/providers.ts";
import { ApprovalRequest, Baseline, Subtask, Usage } from "../../src/protocol/values.ts";
import { commandsUnder, examplesOf } from "./command-tree.ts";
import { fieldsOf, fieldTable, pickedBy } from "./fields.ts";
import { code, expectPage, prose, sentence, table, typeOf } from "./markdown.ts";

// `npx vitest run test/manual -u` rewrites the generated part of each page.

function commandBlocks({ command, name }) {
  const help = command.createHelp();
  const shown = help.visibleOptions(command).filter(({ long }) => !["--help", "--json"].includes(long));
  const rows = [
    ...help
      .visibleArguments(command)
      .map((argument) => [argument.name(), help.argumentDescription(argument)]),
    ...shown.map((option) => [option.flags, help.optionDescription(option)]),
  ].map(([term, meaning]) => [code(term), prose(meaning)]);
  const usage = help.subcommandTerm(command).replace(command.name(), name).replace(" [options]", "");
  const examples = examplesOf(command);
  return [
    `### ${code(usage)}`,
    sentence(command.description()) +
      (command.options.some(({ long }) => long === "--json") ? " Takes `--json`." : ""),
    ...(rows.length > 0 ? [table(["Takes", "Meaning"], rows)] : []),
    ...(examples.length > 0 ? [["```sh", ...examples, "```"].join("\n")] : []),
  ];
}

function jsonShapes() {
  const view = (file, name, schema?) => fieldsOf(`protocol/${file}.ts`, name, schema, "output");
  const request = view("values", "ApprovalRequest", ApprovalRequest);
  const picked = pickedBy("protocol/views.ts", "ApprovalView");
  return {
    Task: [...view("views", "TaskView"), ...view("views", "ModelView"), ...view("overlaps", "Comparison")],
    Approval: [...view("views", "ApprovalView"), ...request.filter(({ name }) => picked.includes(name))],
    Usage: view("values", "Usage", Usage),
    Baseline: view("values", "Baseline", Baseline),
    Drift: view("views", "Drift"),
    ChangedTests: view("changed-tests", "ChangedTests"),
    Subtask: [
      ...view("values", "Subtask", Subtask),
      ...view("plan", "PlanEntry").filter(({ name }) => name === "check"),
      ...view("plan", "SubtaskView"),
    ],
    Attempt: view("attempts", "AttemptView"),
    Overlap: view("overlaps", "Overlap"),
    Conflict: view("overlaps", "Conflict"),
    Diffstat: view("overlaps", "Diffstat"),
  };
}

test("the manual's commands are the program's", async () => {
  const program = await defineProgram();
  const all = commandsUnder(program);
  const headings = [...new Set(program.commands.map((command) => command.helpGroup()))];
  const groups = headings.map((heading) => ({
    title: heading.replace(":", ""),
    names: program.commands
      .filter((command) => command.helpGroup() === heading)
      .map((command) => command.name()),
  }));
  await expectPage("commands.md", [
    table(
      ["Group", "Commands"],
      groups.map(({ title, names }) => [
        `[${title}](#${title.toLowerCase().replaceAll(" ", "-")})`,
        names.map(code).join(", "),
      ]),
    ),
    ...groups.flatMap(({ title, names }) => [
      `## ${title}`,
      ...all.filter(({ name }) => names.includes(name.split(" ")[0])).flatMap(commandBlocks),
    ]),
    "## JSON",
    ...Object.entries(jsonShapes()).flatMap(([name, fields]) => [`### ${name}`, fieldTable(fields)]),
  ]);
});

/** The repository's own config shows every default but these. */
const DEFAULTS = {
  setup: "detected",
  check: "detected",
  services: "detected",
  "sandbox.image": "detected",
  "approvals.deny": "none",
};

const isEmpty = (value) => typeof value === "object" && Object.values(value ?? {}).every(isEmpty);

function keysIn({ properties }, values, prefix = "", inherited = "") {
  return Object.entries(properties).flatMap(([name, schema]) => {
    const [key, value] = [prefix + name, values?.[name]];
    if (name === "$schema") return [];
    if (schema.properties && Object.values(schema.properties).some(({ description }) => description))
      return keysIn(
        schema,
        value,
        `${key}.`,
        /Read from your own config only\./.exec(schema.description)?.[0] ?? "",
      );
    expect(schema.description, `${key} needs a .describe()`).toBeDefined();
    const fallback = DEFAULTS[key] ?? (isEmpty(value) ? "none" : code(JSON.stringify(value)));
    const meaning = prose(`${schema.description} ${inherited}`.trim());
    return [[code(key), typeOf(schema), fallback, meaning], ...entryKeysIn(schema, key)];
  });
}

/** The described keys of a list's or a map's entries. */
function entryKeysIn({ items, additionalProperties }, key) {
  const rows = ({ anyOf, properties = {} }, prefix) =>
    anyOf?.flatMap((choice) => rows(choice, prefix)) ??
    Object.entries(properties).flatMap(([name, schema]) =>
      schema.description
        ? [[code(prefix + name), typeOf(schema), "", prose(schema.description)]]
        : rows(schema, `${prefix}${name}.`),
    );
  return items ? rows(items, `${key}[].`) : rows(additionalProperties || {}, `${key}.NAME.`);
}

test("the manual's config keys are the schema's", async () => {
  const rows = keysIn(z.toJSONSchema(ConfigFile), readConfig(assetPath("agent.config.json")).values);
  const providers = Object.entries(PROVIDERS).map(([name, provider]) =>
    [
      [name],
      provider.keys,
      [provider.address],
      [provider.defaultModel],
      [...provider.secrets, ...provider.variables],
    ].map((cell) => cell.filter(Boolean).map(code).join(", ")),
  );
  await expectPage("config.md", [
    "## Keys",
    table(["Key", "Type", "Default", "Meaning"], rows),
    "## Providers",
    table(["Provider", "Key", "Address", "Default model", "Also reads"], providers),
  ]);
});

test("the manual names every variable of pitwall's that a person can set", () => {
  const setByPitwall = [
    "PITWALL_VIA_SSH",
    "PITWALL_SETTING_",
    "PITWALL_CHECKOUT",
    "PITWALL_SANDBOX_ID",
    "PITWALL_WORKSPACE_BIN",
    "PITWALL_JAVA_OPTIONS",
    "PITWALL_JDK_LINKED",
    "PITWALL_PROJECT",
    "PITWALL_AGENT_ULIMIT",
    "PITWALL_PROGRAM",
    "PITWALL_GATEWAY_KEY",
    "PITWALL_KEPT",
    "PITWALL_KEPT_",
    // For a hosted agent. agents.md has these.
    "PITWALL_AGENT_HOME",
    "PITWALL_MODEL",
    "PITWALL_MODEL_KEY",
    "PITWALL_MODEL_URL",
    "PITWALL_KUBE_CONTEXT",
    "PITWALL_KUBE_NAMESPACE",
  ];
  const manual = readFileSync(assetPath("docs", "config.md"), "utf8");
  const variables = readdirSync(assetPath("src"), { recursive: true })
    .filter((file) => /\.tsx?$/.test(file))
    .flatMap((file) => readFileSync(assetPath("src", file), "utf8").match(/\bPITWALL_[A-Z_]+/g) ?? []);
  expect(variables.filter((name) => !setByPitwall.includes(name) && !manual.includes(code(name)))).toEqual(
    [],
  );
});
