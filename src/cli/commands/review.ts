import { type Command, InvalidArgumentError } from "commander";
import type { Client } from "../../protocol/client.ts";
import type { Rating } from "../../protocol/commands/agents.ts";
import { Failure } from "../../protocol/failure.ts";
import { decisionLines, estimateLines, ratingLines, ratingsLines } from "../../protocol/present/lineage.ts";
import { confirm, hasTerminal } from "../shared/prompt.ts";
import { withEngine, request } from "../shared/connect.ts";
import {
  examples,
  EXIT,
  JSON_OPTION,
  type JsonOption,
  printJson,
  printReport,
  printStderr,
} from "../shared/output.ts";

interface Options extends JsonOption {
  yes?: boolean;
  limit?: number;
  model?: string;
}

export function review(program: Command): void {
  const command = program
    .command("review")
    .description("have a model rate sessions and propose better instructions")
    .addHelpText(
      ...examples(
        "pitwall review rate --limit 5",
        "pitwall review list",
        "pitwall review accept 5d1c7e2",
        "pitwall review reject 5d1c7e2",
      ),
    );

  command
    .command("rate", { isDefault: true })
    .description("show what rating would cost, and then rate")
    .argument("[task]", "a task; by default, the latest sessions that have no rating")
    .option("-y, --yes", "do not ask before spending")
    .option("--limit <count>", "at most so many sessions (default: 10)", parseCount)
    .option("--model <name>", "the model that rates; by default, the agents' own")
    .option(...JSON_OPTION)
    .action((task: string | undefined, options: Options) =>
      withEngine((client) => rate(client, task, options)),
    );

  command
    .command("list")
    .description("this project's ratings and proposals")
    .option(...JSON_OPTION)
    .action(async (options: JsonOption) => {
      printReport(options, await request("review.list", {}), ratingsLines);
    });

  for (const accept of [true, false]) {
    command
      .command(accept ? "accept" : "reject")
      .description(
        accept ? "apply a rating's proposal, which makes a new agent version" : "turn a proposal down",
      )
      .argument("<rating>")
      .option(...JSON_OPTION)
      .action(async (rating: string, options: JsonOption) => {
        const decided = await request("review.decide", { rating, accept });
        printReport(options, decided, decisionLines);
      });
  }
}

async function rate(client: Client, task: string | undefined, options: Options): Promise<void> {
  const estimate = await client.request("review.estimate", {
    task,
    limit: options.limit,
    model: options.model,
  });
  for (const line of estimateLines(estimate)) printStderr(line);
  const ratings: Rating[] = [];
  const mayGoOn =
    options.yes || estimate.sessions.length === 0 || (hasTerminal() && (await confirm("Go ahead?")));
  if (!mayGoOn && !hasTerminal()) {
    printStderr("Nothing was sent. To go ahead, add --yes.", "yellow");
    process.exitCode = EXIT.needsPerson;
  }
  for (const { session } of mayGoOn ? estimate.sessions : []) {
    try {
      const rating = await client.request("review.rate", { session, model: estimate.model });
      ratings.push(rating);
      if (!options.json) printReport(options, rating, () => ["", ...ratingLines(rating)]);
    } catch (error) {
      // One unusable reply need not cost the other sessions their ratings.
      if (!(error instanceof Failure) || error.kind === "usage") throw error;
      printStderr(error.message, "red");
      process.exitCode = EXIT.failed;
    }
  }
  if (options.json) printJson({ estimate, ratings });
}

function parseCount(text: string): number {
  if (!/^[1-9]\d{0,2}$/.test(text)) throw new InvalidArgumentError("Give a whole number from 1 to 999.");
  return Number(text);
}
