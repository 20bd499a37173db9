import { lstatSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import path from "node:path";
import { type Detected, detectEnvironment } from "../../engine/services/environment/detect.ts";
import { INCLUDE_FILE, includedNames } from "../../engine/services/environment/included-files.ts";
import { CONFIG_FILE } from "../../engine/base/folders.ts";
import { findRoot } from "../../engine/services/git/checkout.ts";
import { type JsonOption, print, styled, tell } from "../output.ts";
import { confirm, hasTerminal } from "../prompt.ts";
import { configText } from "./config-text.ts";
import { filesToOffer, includeFiles } from "./offer-files.ts";
import { offerTakeover } from "./offer-takeover.ts";

export interface InitOptions extends JsonOption {
  force?: boolean;
  yes?: boolean;
  claudeCode?: boolean;
}

export async function runInit(options: InitOptions): Promise<void> {
  const root = await findRoot(process.cwd());
  const file = path.join(root, CONFIG_FILE);
  const written = options.force === true || !lstatSync(file, { throwIfNoEntry: false });
  const [detected, listed, candidates] = await Promise.all([
    detectEnvironment(root),
    includedNames(root),
    filesToOffer(root),
  ]);
  if (written) {
    // Removed first, so that a symlink is replaced and not written through.
    await rm(file, { force: true });
    await writeFile(file, configText(detected), { flag: "wx" });
    if (!options.json) print(options, null, () => describe(detected, listed));
    for (const note of detected.notes) tell(note, "yellow");
    if (detected.servicesFromDotenv.length > 0)
      tell(`Services stay out of ${CONFIG_FILE}, as they hold values from .env. Tasks still get them.`);
  } else tell(`${CONFIG_FILE} exists, and is kept. \`pitwall init --force\` replaces it.`);

  const offered = candidates.filter((name) => !listed.includes(name));
  const added = offered.length > 0 && (await agrees(offered, options)) ? offered : [];
  if (added.length > 0) await includeFiles(root, added);
  if (added.length > 0 && !options.json)
    print(options, null, () => [styled(`Added ${added.join(", ")} to ${INCLUDE_FILE}.`)]);
  const files = { included: [...listed, ...added], notIncluded: added.length > 0 ? [] : offered };
  print(
    options,
    { file, written, ...detected, ...files, claudeCode: await offerTakeover(root, options) },
    () => [],
  );
}

async function agrees(files: string[], { yes, json }: InitOptions): Promise<boolean> {
  if (yes) return true;
  const problem = `git ignores ${files.join(", ")}, so sandboxes get no copy.`;
  if (hasTerminal() && !json)
    return confirm(styled(`${problem} List in ${INCLUDE_FILE}, for agents and checks to read?`));
  tell(`${problem} To let agents and checks read a file, add its path to ${INCLUDE_FILE}.`, "yellow");
  return false;
}

function describe({ stacks, setup, check, image, services }: Detected, included: string[]): string[] {
  const rows = {
    found: stacks.join(", ") || "no Node, Python, Go or Rust project",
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
