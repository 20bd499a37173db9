import { InvalidArgumentError } from "commander";
import type { Client } from "../../protocol/client.ts";
import type { Rating } from "../../protocol/commands/agents.ts";
import { Failure } from "../../protocol/failure.ts";
import { decisionLines, estimateLines, ratingLines, ratingsLines } from "../../protocol/present/lineage.ts";
import { type AcceptOptions, acceptProposal } from "../actions/review-accept.ts";
import { parseAmount } from "../shared/arguments.ts";
import { defineCommand } from "../shared/command.ts";
import { request, withEngine } from "../shared/connect.ts";
import { EXIT, type JsonOption, printJson, printReport, printStderr } from "../shared/output.ts";
import { confirm, hasTerminal } from "../shared/prompt.ts";

interface Options extends JsonOption {
  yes?: boolean;
  limit?: number;
  model?: string;
}

export const review = defineCommand({
  description: "have a model rate sessions and propose better instructions",
  examples: [
    "pitwall review rate --limit 5",
    "pitwall review list",
    "pitwall review accept 5d1c7e2",
    "pitwall review accept 5d1c7e2 --try --cases cases.jsonl",
    "pitwall review reject 5d1c7e2",
  ],
  subcommands: {
    rate: defineCommand<Options>({
      description: "show what rating would cost, and then rate",
      isDefault: true,
      arguments: { "[task]": "a task; by default, the latest sessions that have no rating" },
      options: {
        "-y, --yes": "do not ask before spending",
        "--limit <count>": { description: "at most so many sessions (default: 10)", parse: parseCount },
        "--model <name>": "the model that rates; by default, the agents' own",
      },
      run: (options, task: string | undefined) => withEngine((client) => rate(client, task, options)),
    }),

    list: defineCommand({
      description: "this project's ratings and proposals",
      async run(options) {
        printReport(options, await request("review.list", {}), ratingsLines);
      },
    }),

    accept: defineCommand<AcceptOptions>({
      description: "apply a rating's proposal, which makes a new agent version; it offers to try it first",
      arguments: { "<rating>": "" },
      options: {
        "--try": "try it against the current version, and save it only if you then agree",
        "--cases <file>": "try it on these; by default, the last run's or the checkout's newest",
        "--budget <usd>": { description: "for the trial", parse: parseAmount },
        "--again": "start a new trial, though it has had one on these cases",
        "-y, --yes": "save it at once; with --try, only do not ask before spending",
      },
      run: (options, rating: string) => withEngine((client) => acceptProposal(client, rating, options)),
    }),

    reject: defineCommand({
      description: "turn a proposal down",
      arguments: { "<rating>": "" },
      async run(options, rating: string) {
        printReport(options, await request("review.decide", { rating, accept: false }), decisionLines);
      },
    }),
  },
});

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
