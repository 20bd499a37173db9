// Whatever a hand-written page names must exist in the program.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { parse } from "jsonc-parser";
import { marked } from "marked";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { assetPath } from "../../src/assets.ts";
import { defineProgram } from "../../src/cli/commands/all.ts";
import { ConfigFile, SharedEntry } from "../../src/engine/base/config/schema.ts";
import { BINDINGS } from "../../src/ui/input/bindings.ts";
import { keyNames } from "../../src/ui/state/keymap.ts";
import { commandsUnder } from "./command-tree.ts";
import { GENERATED } from "./markdown.ts";

const read = (file) => readFileSync(assetPath(file), "utf8");
const grep = (...args) =>
  execFileSync("git", ["grep", "-ohE", ...args], { encoding: "utf8" })
    .trim()
    .split("\n");

const DOCS = readdirSync(assetPath("docs")).flatMap((name) => (name.endsWith(".md") ? `docs/${name}` : []));
const MANUAL = ["README.md", ...DOCS.filter((page) => page !== "docs/keys.md")];

const program = await defineProgram();
const flagsOf = (command) => command.options.flatMap(({ short, long }) => [short, long]);
const GLOBAL_FLAGS = ["--help", "--host", ...flagsOf(program)];
const FLAGS = [...GLOBAL_FLAGS, ...commandsUnder(program).flatMap(({ command }) => flagsOf(command))];
const CONFIG = z.toJSONSchema(ConfigFile);
const KEY_NAME = /\b(?:Ctrl|Shift|Alt)-(?:\w+|\])/g;
const KEYS = BINDINGS.flatMap((binding) => [
  ...keyNames(binding).split(" "),
  ...(binding.help.match(KEY_NAME) ?? []),
]);
const VARIABLE = /\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b/g;
const VARIABLES = new Set(
  grep("[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)+", "src", "test/faults", "scripts", "sandbox-images").map(
    (name) => name.toUpperCase(),
  ),
);

/** Read by another program, put together from parts in the source, or a placeholder. */
const OTHER_VARIABLE = /^(OLLAMA_CONTEXT_LENGTH|DB_PASSWORD|OTEL_EXPORTER_OTLP_\w+|VERCEL_AI|PYDANTIC_AI)$/;

function tokensOf(text, ...types) {
  const found = [];
  marked.walkTokens(marked.lexer(text), (token) => void (types.includes(token.type) && found.push(token)));
  return found;
}

const textsOf = (text, type) => tokensOf(text, type).map((token) => token.text);

function anchorsOf(page) {
  return textsOf(read(page), "heading").map((title) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

function leadsSomewhere(page, href) {
  const [file, anchor] = href.split("#");
  const target = file ? path.join(path.dirname(page), file) : page;
  return existsSync(assetPath(target)) && (!anchor || anchorsOf(target).includes(anchor));
}

/** Whether the words after `pitwall` are a command, with its own flags. Arguments may be left out. */
function isCommandLine(line) {
  const words =
    line
      .replace(/^--host \S+/, "")
      .replace(/"[^"]*"|'[^']*'/g, "TEXT")
      .replace(/[#<>|].*/, "")
      .match(/\S+/g) ?? [];
  const flags = [...GLOBAL_FLAGS];
  let command = program;
  while (command.commands.length > 0 && /^[a-z]/.test(words[0] ?? "")) {
    const next = command.commands.find((each) => each.name() === words[0]);
    if (!next && command.registeredArguments.length === 0) return false;
    if (!next) break;
    words.shift();
    flags.push(...flagsOf((command = next)));
  }
  return words.every((word) => !/^--?[a-z]/.test(word) || flags.includes(word));
}

const keyIn = (schema, name) => (schema?.anyOf?.[0] ?? schema)?.properties?.[name];
const isConfigKey = (key) => key.split(".").reduce(keyIn, CONFIG);

describe.each([...MANUAL, "CONTRIBUTING.md", "CHANGELOG.md"])("%s", (page) => {
  const text = read(page).replace(GENERATED, "");
  const spans = textsOf(text, "codespan");
  const blocks = (...languages) =>
    tokensOf(text, "code").flatMap(({ lang, text }) => (languages.includes(lang) ? text : []));
  const spansLike = (pattern) => spans.filter((span) => pattern.test(span));

  test("every link leads to a file and a heading", () => {
    const links = tokensOf(text, "link", "image")
      .map(({ href }) => href)
      .filter((href) => !href.startsWith("http"));
    expect(links.filter((href) => !leadsSomewhere(page, href))).toEqual([]);
  });

  test("every path of the repository is there", () => {
    const named = [...spans, ...blocks("sh")].join("\n");
    const inSource =
      named.match(/(?<=^(?:src\/)?)(?:cli|engine|protocol|sandbox|standin|ui)\/[\w./-]*$/gm) ?? [];
    const others =
      named.match(/(?<=^|node |run )(?:bench|scripts|prompts|test|\.ci)\/[a-z./-]+(?=$| )/gm) ?? [];
    expect(
      [...inSource.map((file) => `src/${file}`), ...others].filter((file) => !existsSync(assetPath(file))),
    ).toEqual([]);
  });

  if (!MANUAL.includes(page)) return;

  test("every command and flag is the program's", () => {
    const whole = [...spans, ...blocks("sh")].join("\n").match(/(?<=(?:^|\| |\$\()pitwall )[^\n)]*/gm) ?? [];
    const short = spansLike(/^\w+ /).filter((span) =>
      program.commands.some((command) => span.startsWith(`${command.name()} `)),
    );
    expect([...whole, ...short].filter((line) => !isCommandLine(line))).toEqual([]);
    expect(spansLike(/^--[a-z]/).filter((span) => !FLAGS.includes(span.split(/[ =]/)[0]))).toEqual([]);
  });

  test("every key, palette entry and slash command is the cockpit's", () => {
    const keys = [...spansLike(/^[ -~↑↓←→]$/), ...(text.match(KEY_NAME) ?? [])];
    expect(keys.filter((key) => !KEYS.includes(key))).toEqual([]);
    expect(
      spansLike(/^:\w/).filter((span) => !BINDINGS.some(({ help }) => help.startsWith(span.slice(1)))),
    ).toEqual([]);
    const chat = read("src/ui/actions/chat.ts");
    const slashes = page === "docs/cockpit.md" ? spansLike(/^\/\w/) : [];
    expect(slashes.filter((span) => !chat.includes(`name: "${span.slice(1)}"`))).toEqual([]);
  });

  test("every config key, example and variable is read", () => {
    const keys = spansLike(/^\w+(\.\w+)+$/).filter(
      (span) => span.split(".")[0] in CONFIG.properties && !/\.(db|json|md|safetensors)$/.test(span),
    );
    expect(keys.filter((key) => !isConfigKey(key))).toEqual([]);
    for (const block of blocks("jsonc"))
      expect(ConfigFile.safeParse(parse(block)).error, block).toBeUndefined();
    for (const block of blocks("json")) z.record(z.string(), SharedEntry).parse(JSON.parse(block).mcpServers);
    const variables = [...spans, ...blocks("sh")].join("\n").match(VARIABLE) ?? [];
    expect(variables.filter((name) => !VARIABLES.has(name) && !OTHER_VARIABLE.test(name))).toEqual([]);
  });
});

test("the README leads to every page", () => {
  expect(DOCS.filter((page) => !read("README.md").includes(`(${page})`))).toEqual([]);
});

test("every page that the code names is there", () => {
  const named = grep("docs/[a-z-]+\\.md", "src", "bench", "scripts", "manifests", ".ci", "agent.config.json");
  expect(named.filter((page) => !DOCS.includes(page))).toEqual([]);
});
