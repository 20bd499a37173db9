import { existsSync, lstatSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import path from "node:path";
import { CONFIG_FILE, locateFolders } from "../../engine/base/folders.ts";
import { editTextFile } from "../../engine/base/replace-file.ts";
import { planImport } from "../../engine/features/claude-code/import.ts";
import { type Detected, detectEnvironment } from "../../engine/services/environment/detect.ts";
import { INCLUDE_FILE, includedNames, isDotenv } from "../../engine/services/environment/included-files.ts";
import { realPathWithin } from "../../engine/services/environment/project-folder.ts";
import { findRoot } from "../../engine/services/git/checkout.ts";
import { Git } from "../../engine/services/git/git.ts";
import { literalPattern } from "../../engine/services/git/sandbox-git.ts";
import { isSourceFile } from "../../engine/workspace/left-out.ts";
import type { ClaudeCodeImport } from "../../protocol/commands/customization.ts";
import { UsageError } from "../../protocol/failure.ts";
import { environmentProblem, INITIALIZER_GOAL } from "../../protocol/present/environment.ts";
import { claudeCodeImportLines } from "../../protocol/present/reports.ts";
import { plural } from "../../protocol/text.ts";
import type { ProjectView } from "../../protocol/views.ts";
import { request, withEngine } from "../shared/connect.ts";
import { followAndReport } from "../shared/detach.ts";
import { type JsonOption, print, printNotices, printStderr, styled } from "../shared/output.ts";
import { confirm, hasTerminal } from "../shared/prompt.ts";
import { offerProvider } from "./provider.ts";

export interface InitOptions extends JsonOption {
  force?: boolean;
  initializer?: boolean;
  commit?: boolean;
  yes?: boolean;
  claudeCode?: boolean;
}

export async function runInit(options: InitOptions): Promise<void> {
  if (options.initializer) return runInitializer(options);
  if (options.commit) {
    const outcome = await request("environment.commit", {});
    return print(options, outcome, () => [styled(outcome.summary)]);
  }
  const root = await findRoot(process.cwd());
  const file = path.join(root, CONFIG_FILE);
  const written = options.force === true || !lstatSync(file, { throwIfNoEntry: false });
  const [found, known, listed, candidates] = await Promise.all([
    detectEnvironment(root),
    knownProject(),
    includedNames(root),
    filesToOffer(root),
  ]);
  // A config would take the place of a repair that the person has accepted.
  const detected = { ...found, ...known?.accepted };
  if (written) {
    // Removed first, so that a symlink is replaced and not written through.
    await rm(file, { force: true });
    await writeFile(file, configText(detected), { flag: "wx" });
    if (!options.json) print(options, null, () => describe(detected, listed));
    for (const note of detected.notes) printStderr(note, "yellow");
    if (detected.servicesFromDotenv.length > 0)
      printStderr(
        `Services stay out of ${CONFIG_FILE}, as they hold values from .env. Tasks still get them.`,
      );
  } else printStderr(`${CONFIG_FILE} exists, and is kept. \`pitwall init --force\` replaces it.`);

  const offered = candidates.filter((name) => !listed.includes(name));
  const added = offered.length > 0 && (await agrees(offered, options)) ? offered : [];
  if (added.length > 0) includeFiles(root, added);
  if (added.length > 0 && !options.json)
    print(options, null, () => [styled(`Added ${added.join(", ")} to ${INCLUDE_FILE}.`)]);
  const files = { included: [...listed, ...added], notIncluded: added.length > 0 ? [] : offered };
  print(
    options,
    { file, written, ...detected, ...files, claudeCode: await offerClaudeCodeImport(root, options) },
    () => [],
  );

  if (hasTerminal() && !options.json && !options.yes) await offerProvider(root, process.env);

  const check = written || !known ? detected.check : known.check;
  const problem = environmentProblem({ check, failing: known?.failing ?? null });
  // With no engine to ask, a config that was kept may well name a check.
  if (problem === null || (!written && !known)) return;
  const offer = `${problem} An agent can work out the set-up and the check`;
  const asks = hasTerminal() && !options.json && !options.yes && (await hasCode(root));
  if (asks && (await confirm(`${offer}, at the model's price. Start it?`))) return runInitializer(options);
  printStderr(`${offer}: pitwall init --initializer`, "yellow");
}

/** Without any, there is nothing yet for an initializer to work out. */
async function hasCode(root: string): Promise<boolean> {
  return (await new Git(root).list(["ls-files", "-z"])).some(isSourceFile);
}

/** Null where no engine has run yet, or the config that `--force` is to replace cannot be read. */
async function knownProject(): Promise<ProjectView | null> {
  if (!existsSync(path.join(locateFolders(process.env).state, "projects"))) return null;
  return request("project.show", {}).catch(() => null);
}

function runInitializer(options: InitOptions): Promise<void> {
  return withEngine(async (client) => {
    const { task, notices } = await client.request("task.start", {
      goal: INITIALIZER_GOAL,
      mode: "environment",
    });
    printNotices(notices);
    await followAndReport(client, task, options);
  });
}

async function agrees(files: string[], { yes, json }: InitOptions): Promise<boolean> {
  if (yes) return true;
  const problem = `git ignores ${files.join(", ")}, so sandboxes get no copy.`;
  if (hasTerminal() && !json)
    return confirm(styled(`${problem} List in ${INCLUDE_FILE}, for agents and checks to read?`));
  printStderr(`${problem} To let agents and checks read a file, add its path to ${INCLUDE_FILE}.`, "yellow");
  return false;
}

function describe({ stacks, setup, check, image, services }: Detected, included: string[]): string[] {
  const rows = {
    found: stacks.join(", ") || "no Node, Python, Go, Rust, Java or CMake project",
    setup: setup ?? "none",
    check: check ?? "none: set one, or tasks end unverified",
    image,
    services: Object.entries(services)
      .map(([name, service]) => `${name} (${service.image})`)
      .join(", "),
    files: included.join(", "),
  };
  const lines = Object.entries(rows)
    .filter(([, value]) => value)
    .map(([label, value]) => `  ${styled(label.padEnd(9), "dim")}${styled(value)}`);
  return [styled(`Wrote ${CONFIG_FILE}.`), ...lines];
}

/** The config file for what was detected, with a comment on each key. */
export function configText({ setup, check, image, services, servicesFromDotenv }: Detected): string {
  const entry = (comment: string, key: string, value: string): string =>
    `// ${comment}\n"${key}": ${value}`.replace(/^/gm, "  ");
  const entries = [
    entry("Runs once in each new workspace, and before each check.", "setup", JSON.stringify(setup)),
    entry("A task is done when this passes on a clean checkout of its work.", "check", JSON.stringify(check)),
    entry(
      "For Docker: a bundled image, any image with bash and git, or ./path/to/Dockerfile.",
      "sandbox",
      `{ "image": ${JSON.stringify(image)} }`,
    ),
  ];
  if (servicesFromDotenv.length > 0) {
    // A `services` key replaces all that is detected, so listing only the others would lose these.
    const remark =
      `  // "services" is left out, as values from .env would show in ${servicesFromDotenv.join(", ")}.\n` +
      "  // All services are detected from the Compose file at run time, unless you set the key.";
    return `{\n${entries.join(",\n")}\n${remark}\n}\n`;
  }
  if (Object.keys(services).length > 0) {
    const comment = "With Docker, each sandbox and each check gets its own, on localhost.";
    entries.push(entry(comment, "services", JSON.stringify(services, null, 2)));
  }
  return `{\n${entries.join(",\n")}\n}\n`;
}

/** Ignored files that tests tend to need. Those of a deployment are never offered. */
export async function filesToOffer(root: string): Promise<string[]> {
  const ignored = await new Git(root).list([
    "ls-files",
    "-z",
    "--others",
    "--ignored",
    "--exclude-standard",
    "--directory",
  ]);
  return ignored.filter(
    (file) =>
      !file.endsWith("/") &&
      isDotenv(file) &&
      !/prod|stag|live|deploy|bak|backup/i.test(path.basename(file)) &&
      realPathWithin(root, file) !== null,
  );
}

/** Adds to the list in its own encoding and line ends. */
function includeFiles(root: string, files: string[]): void {
  const list = path.join(root, INCLUDE_FILE);
  const exists = realPathWithin(root, INCLUDE_FILE) !== null;
  if (!exists && existsSync(list))
    throw new UsageError(
      `${INCLUDE_FILE} is a link that leads out of the repository. Add ${files.join(", ")} by hand.`,
    );
  editTextFile(list, (text) => {
    const end = text.includes("\r\n") ? "\r\n" : "\n";
    return `${text}${/[^\n]$/.test(text) ? end : ""}${files.map((file) => literalPattern(file) + end).join("")}`;
  });
}

/** Null when the person has said not to look. */
export async function offerClaudeCodeImport(
  root: string,
  { claudeCode, yes, json }: InitOptions,
): Promise<ClaudeCodeImport | null> {
  if (claudeCode === false) return null;
  const { offered, apply } = await planImport(locateFolders(process.env).config, root, process.env);
  const { found, skipped, present } = offered;
  const result = found.length > 0 && (claudeCode ?? yes) ? apply() : offered;
  if (!json && found.length + skipped.length + present > 0)
    print({}, null, () =>
      claudeCodeImportLines(result).map((line) => styled(line, line.startsWith(" ") ? undefined : "bold")),
    );
  if (result.applied || found.length === 0) return result;
  if (hasTerminal() && !json && (await confirm("Take these over?"))) {
    const applied = apply();
    printStderr(`Took over ${plural(found.length, "item")}.`);
    return applied;
  }
  printStderr("Nothing was taken over from Claude Code. To do that: pitwall init --claude-code", "yellow");
  return result;
}
