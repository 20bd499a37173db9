import { text } from "node:stream/consumers";
import { Argument, type Command } from "commander";
import { assetPath } from "../../assets.ts";
import {
  type Hook,
  HOOKS,
  hookStates,
  installHooks,
  NEW_COMMITS,
  removeHooks,
} from "../../engine/features/lineage/hooks.ts";
import { findRoot } from "../../engine/services/git/checkout.ts";
import { Git } from "../../engine/services/git/git.ts";
import { tableLines } from "../../protocol/text.ts";
import { request } from "../shared/connect.ts";
import { examples, JSON_OPTION, type JsonOption, printReport } from "../shared/output.ts";

/** Makes a change, if any, and prints the hooks as they then stand. */
function show(change?: (root: string) => Promise<void>): (options: JsonOption) => Promise<void> {
  return async (options) => {
    const root = await findRoot(process.cwd());
    await change?.(root);
    printReport(options, await hookStates(root), (states) =>
      tableLines(
        states.map(({ name, installed, chained }) => [
          name,
          installed ? `installed${chained ? ", after your own hook" : ""}` : "not installed",
        ]),
      ),
    );
  };
}

export function hooks(program: Command): void {
  const command = program
    .command("hooks")
    .description("have git tell pitwall of new and rewritten commits")
    .addHelpText(
      ...examples(
        "pitwall hooks status",
        "pitwall hooks install",
        "pitwall hooks remove",
        "pitwall hooks run post-commit",
      ),
    );
  const install = (root: string): Promise<void> =>
    installHooks(root, [process.execPath, assetPath("dist", "pitwall.js")]);

  command
    .command("status", { isDefault: true })
    .description("show which are installed")
    .option(...JSON_OPTION)
    .action(show());
  command
    .command("install")
    .description("install them, and keep your own running")
    .option(...JSON_OPTION)
    .action(show(install));
  command
    .command("remove")
    .description("put back what was there")
    .option(...JSON_OPTION)
    .action(show(removeHooks));
  command
    .command("run")
    .description("what a hook calls")
    .addArgument(
      new Argument("<hook>", "its name, or - to read its commits from standard input").choices([
        ...HOOKS,
        "-",
      ]),
    )
    .action(async (hook: Hook | "-") => {
      const listed =
        hook === "-" || hook === "post-rewrite"
          ? await text(process.stdin)
          : await new Git(process.cwd()).ask(NEW_COMMITS[hook].split(" ").slice(1));
      const lines = (listed ?? "").trim().split("\n");
      const commits = new Map<string, string[]>();
      for (const [first, second] of lines.map((line) => line.split(" ")))
        if (first)
          commits.set(second ?? first, [...(commits.get(second ?? first) ?? []), ...(second ? [first] : [])]);
      await request("lineage.note", { commits: [...commits].map(([id, was]) => ({ id, was })) });
    });
}
