import { text } from "node:stream/consumers";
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
import { defineCommand } from "../shared/command.ts";
import { request } from "../shared/connect.ts";
import { type JsonOption, printReport } from "../shared/output.ts";

export const hooks = defineCommand({
  description: "have git tell pitwall of new and rewritten commits",
  examples: [
    "pitwall hooks status",
    "pitwall hooks install",
    "pitwall hooks remove",
    "pitwall hooks run post-commit",
  ],
  subcommands: {
    status: defineCommand({
      description: "show which are installed",
      isDefault: true,
      run: show(),
    }),

    install: defineCommand({
      description: "install them, and keep your own running",
      run: show(install),
    }),

    remove: defineCommand({
      description: "put back what was there",
      run: show(removeHooks),
    }),

    run: defineCommand({
      description: "what a hook calls",
      arguments: {
        "<hook>": {
          description: "its name, or - to read its commits from standard input",
          choices: [...HOOKS, "-"],
        },
      },
      json: false,
      async run(_options, hook: Hook | "-") {
        const listed =
          hook === "-" || hook === "post-rewrite"
            ? await text(process.stdin)
            : await new Git(process.cwd()).ask(NEW_COMMITS[hook].split(" ").slice(1));
        const lines = (listed ?? "").trim().split("\n");
        const commits = new Map<string, string[]>();
        for (const [first, second] of lines.map((line) => line.split(" ")))
          if (first)
            commits.set(second ?? first, [
              ...(commits.get(second ?? first) ?? []),
              ...(second ? [first] : []),
            ]);
        await request("lineage.note", { commits: [...commits].map(([id, was]) => ({ id, was })) });
      },
    }),
  },
});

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

function install(root: string): Promise<void> {
  return installHooks(root, [process.execPath, assetPath("dist", "pitwall.js")]);
}
