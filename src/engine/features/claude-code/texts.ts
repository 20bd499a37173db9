import { existsSync } from "node:fs";
import path from "node:path";
import { commandsIn } from "../../services/custom-commands.ts";
import {
  isTracked,
  MAX_INSTRUCTIONS_LENGTH,
  personalDocument,
  type Surroundings,
  withImports,
} from "../../services/guides.ts";
import type { Offer } from "./offer.ts";

// Instructions and commands are not copied. The config names them, so both programs go on reading the same files.

const LOCAL_INSTRUCTIONS = "CLAUDE.local.md";

const UNREAD_FOLDERS = {
  agents: "pitwall's named agents have another form.",
  rules: "To use one, name it in `instructions` or import it from CLAUDE.md.",
  "output-styles": "pitwall has no output styles.",
};

export async function offerInstructions(folder: string, around: Surroundings): Promise<Offer> {
  const offer: Offer = { additions: [], skipped: [] };
  const sources = [
    { from: path.join(folder, "CLAUDE.md"), owner: "person" },
    { from: path.join(around.repo.folder, LOCAL_INSTRUCTIONS), owner: "person, here" },
  ] as const;
  for (const { from, owner } of sources.filter((source) => existsSync(source.from))) {
    const skip = (what: string, reason: string): void => void offer.skipped.push({ from, what, reason });
    if (owner !== "person" && (await isTracked(around.repo, LOCAL_INSTRUCTIONS))) {
      skip("all of it", "git tracks it, so it is the repository's and not yours.");
      continue;
    }
    const document = await personalDocument(from, around);
    if (!document) skip("all of it", "It is not a text file of at most 1 MB.");
    if (!document?.text) continue;
    const { text, missing } = await withImports(document);
    for (const name of missing)
      skip(`@${name}`, "No text file is there, or it is more than four imports away.");
    if (text.length > MAX_INSTRUCTIONS_LENGTH)
      skip("its end", `Agents get the first ${MAX_INSTRUCTIONS_LENGTH} characters.`);
    const what = `your instructions (${text.length} characters with their imports)`;
    const value = owner === "person" ? withTilde(from, around.home) : LOCAL_INSTRUCTIONS;
    offer.additions.push({ from, owner, what, key: ["instructions"], value, widens: false });
  }
  return offer;
}

/** The repository's commands need no taking over, and `inPlace` counts them. */
export async function offerCommands(
  folder: string,
  { home, repo }: Surroundings,
): Promise<Offer & { inPlace: number }> {
  const from = path.join(folder, "commands");
  const ofRepository = path.join(repo.folder, ".claude");
  const [own, shared] = await Promise.all([
    commandsIn(from, null),
    commandsIn(path.join(ofRepository, "commands"), repo.folder),
  ]);
  const unused = [...own.commands, ...shared.commands].flatMap(({ file, template }) =>
    template.ignored.map((what) => ({ from: file, what, reason: "The task's own settings hold." })),
  );
  const unread = [folder, ofRepository].flatMap((parent) =>
    Object.entries(UNREAD_FOLDERS).flatMap(([name, reason]) =>
      existsSync(path.join(parent, name)) ? [{ from: parent, what: `${name}/`, reason }] : [],
    ),
  );
  const what = own.commands.map(({ name }) => `/${name}`).join(", ");
  return {
    additions: what
      ? [{ from, owner: "person", what, key: ["commands"], value: withTilde(from, home), widens: false }]
      : [],
    skipped: [...own.skipped, ...shared.skipped, ...unused, ...unread],
    inPlace: shared.commands.length,
  };
}

export function withTilde(file: string, home: string): string {
  return file.startsWith(home + path.sep) ? `~${file.slice(home.length)}` : file;
}
