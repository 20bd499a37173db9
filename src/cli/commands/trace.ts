import { existsSync, statSync } from "node:fs";
import { readTextFile, readTextStream } from "../../engine/base/encoding.ts";
import { Failure } from "../../protocol/failure.ts";
import { fixGoal, traceLines } from "../../protocol/present/lineage.ts";
import { defineCommand } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { printNotices, printOutcome, printReport } from "../shared/output.ts";

interface Options {
  at?: string;
  fix?: boolean;
  agent?: string;
  check?: string;
}

export const trace = defineCommand<Options>({
  description: "go from a deployment, image, tag or error back to commits, sessions and agent versions",
  examples: ["pitwall trace production", "pitwall trace - --fix < stack.txt"],
  arguments: {
    "<ref>": "one of those, an environment, or a stack trace: as text, in a file, or - for standard input",
  },
  options: {
    "--at <version>": "the deployment, tag or commit that threw the stack trace",
    "--fix": "start a task to fix the error, or a deployment's most frequent one",
    "--agent <name>": "with --fix: the task's agent",
    "--check <command>": "with --fix: the task's check",
  },
  async run(options, given: string) {
    const ref = await referenceIn(given);
    await withEngine(async (client) => {
      const found = await client.request("trace", { ref, at: options.at });
      if (!options.fix || !options.json) printReport(options, found, traceLines);
      printNotices(found.notices);
      if (!options.fix) return;
      const [error] = found.errors;
      if (!error) throw new Failure("There is no error here to fix. `pitwall deploy logs` reads them in.");
      const { agent, check } = options;
      const started = await client.request("task.start", { goal: fixGoal(found, error), agent, check });
      printOutcome(options, started, `\nStarted ${started.task.id}. Watch it with \`pitwall\`.`);
    });
  },
});

/** A file counts only by a name with a dot or a slash, so that a script called `production` hides nothing. */
async function referenceIn(given: string): Promise<string> {
  if (given === "-") return readTextStream(process.stdin, "Standard input");
  return /[./]/.test(given) && existsSync(given) && statSync(given).isFile() ? readTextFile(given) : given;
}
