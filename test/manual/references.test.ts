import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { z } from "zod";
import { assetPath } from "../../src/assets.ts";
import { defineProgram } from "../../src/cli/commands/all.ts";
import { readConfig } from "../../src/engine/base/config/file.ts";
import { ConfigFile } from "../../src/engine/base/config/schema.ts";
import { commandsUnder, examplesOf } from "./command-tree.ts";

// `npx vitest run test/manual -u` rewrites the generated part of each page.

const GENERATED = /(?<=<!-- prettier-ignore-start -->\n)[^]*(?=<!-- prettier-ignore-end -->)/;

async function expectPage(name, blocks) {
  const file = assetPath("docs", name);
  const page = readFileSync(file, "utf8");
  expect(page).toMatch(GENERATED);
  await expect(page.replace(GENERATED, () => `\n${blocks.join("\n\n")}\n\n`)).toMatchFileSnapshot(file);
}

const code = (text) => `\`${text}\``;
const prose = (text) => text.replace(/`[^`]*`|[*<]/g, (part) => (part.length > 1 ? part : `\\${part}`));
const sentence = (text) => prose(text[0].toUpperCase() + text.slice(1)) + ".";
const table = (head, rows) =>
  [head, head.map(() => "-"), ...rows]
    .map((cells) => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`)
    .join("\n");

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

function typeOf(schema) {
  if (schema.anyOf) return schema.anyOf.map(typeOf).join(", ");
  if (schema.enum || "const" in schema) return (schema.enum ?? [schema.const]).map(code).join(", ");
  if (schema.properties) return code(`{ ${Object.keys(schema.properties).join(", ")} }`);
  if (schema.type === "array") return `list of ${typeOf(schema.items)}`;
  return [schema.type].flat().join(", ");
}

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
    return [[code(key), typeOf(schema), fallback, prose(`${schema.description} ${inherited}`.trim())]];
  });
}

test("the manual's config keys are the schema's", async () => {
  const rows = keysIn(z.toJSONSchema(ConfigFile), readConfig(assetPath("agent.config.json")).values);
  await expectPage("config.md", [table(["Key", "Type", "Default", "Meaning"], rows)]);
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
