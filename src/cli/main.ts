import { CommanderError } from "commander";
import { Failure, messageOf } from "../protocol/failure.ts";
import { defineProgram, HOST_HELP, takeHostFlag } from "./commands/all.ts";
import { EXIT, printStderr } from "./shared/output.ts";

export async function main(given: string[]): Promise<void> {
  // A reader such as `head` may leave early.
  process.stdout.on("error", () => process.exit());

  try {
    const typed = takeHostFlag(given);
    const words = typed.every((word) => ["--ascii", "--plain"].includes(word))
      ? ["cockpit", ...typed]
      : typed;
    const ranElsewhere =
      process.env.PITWALL_HOST && (await (await import("./ssh/server.ts")).runOnServer(words));
    if (!ranElsewhere) await (await defineProgram(words[0])).parseAsync(words, { from: "user" });
  } catch (error) {
    if (error instanceof CommanderError) {
      if (/unknown option '--host['=]/.test(error.message)) printStderr(HOST_HELP);
      process.exitCode = error.exitCode === 0 ? EXIT.ok : EXIT.usage;
    } else {
      printStderr(`pitwall: ${messageOf(error)}`, "red");
      process.exitCode = error instanceof Failure ? EXIT[error.kind] : EXIT.failed;
    }
  }
}
