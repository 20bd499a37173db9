import type { AddHelpTextContext, Command } from "commander";

/** For `addHelpText` on a command. Each of its subcommands shows the lines that are its own. */
export function examples(...lines: string[]): ["afterAll", (context: AddHelpTextContext) => string] {
  return [
    "afterAll",
    ({ command }) => {
      const own = lines.filter((line) => `${line} `.includes(`${fullName(command)} `));
      return own.length > 0 ? `\nExamples:\n${own.map((line) => `  ${line}`).join("\n")}` : "";
    },
  ];
}

function fullName(command: Command): string {
  return command.parent ? `${fullName(command.parent)} ${command.name()}` : command.name();
}
