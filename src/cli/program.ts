import { Command } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { COMMANDS } from "./commands/all.ts";
import { HOST_HELP } from "./server/host-flag.ts";

/** The command line, with the command that is `wanted` alone, or with all if there is no such command. */
export async function defineProgram(wanted?: string): Promise<Command> {
  const program = new Command("pitwall")
    .description(`${manifest.description}.\nWith no command, opens the cockpit.`)
    .version(manifest.version)
    .addHelpText("after", `\n${HOST_HELP}`)
    .helpCommand(false)
    .showHelpAfterError("Run it with --help to see how it is used.")
    .exitOverride();
  const all = Object.entries(COMMANDS).flatMap(([heading, group]) =>
    group.map((entry) => ({ heading, ...entry })),
  );
  const named = all.filter(({ name }) => name === wanted);
  for (const { heading, load } of named.length > 0 ? named : all)
    (await load())(program.commandsGroup(heading));
  return program;
}
