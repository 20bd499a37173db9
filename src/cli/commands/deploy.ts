import { open } from "node:fs/promises";
import { messageOf, UsageError } from "../../protocol/failure.ts";
import { deploymentLine, deploymentLines } from "../../protocol/present/lineage.ts";
import { plural } from "../../protocol/text.ts";
import { defineCommand } from "../shared/command.ts";
import { request, withEngine } from "../shared/connect.ts";
import { EXIT, type JsonOption, printNotices, printReport, printStderr } from "../shared/output.ts";

/** The longest entries still fit in one request. */
const RECORDS_PER_REQUEST = 200;
const READ_BYTES = 1024 * 1024;

interface Version extends JsonOption {
  env?: string;
  release?: string;
}

interface RecordOptions extends Version {
  env: string;
  commit?: string;
  tag?: string;
  image?: string;
}

export const deploy = defineCommand({
  description: "record deployments, and read their logs",
  examples: [
    "pitwall deploy list",
    "pitwall deploy record --env production --image shop:1.4.0",
    "pitwall deploy logs app.jsonl --env production",
  ],
  subcommands: {
    list: defineCommand({
      description: "this repository's deployments, the newest first",
      isDefault: true,
      async run(options) {
        const found = await request("deploy.list", {});
        printReport(options, found.deployments, () => deploymentLines(found));
        printNotices(found.notices);
      },
    }),

    record: defineCommand<RecordOptions>({
      description: "record that an environment now runs a commit (by default HEAD), a tag or an image",
      options: {
        "--env <name>": { description: "the environment, such as production", required: true },
        "--commit <commit>": { conflicts: "tag" },
        "--tag <tag>": "",
        "--image <image>": "its org.opencontainers.image.revision label gives the commit",
        "--release <version>": "what its logs call it, if not its commit, tag or image",
      },
      async run({ env: environment, commit, tag, image, release, json }) {
        const { deployment, notices } = await request("deploy.record", {
          environment,
          revision: commit ?? tag,
          image,
          release,
        });
        printReport({ json }, deployment, () => [`Recorded ${deploymentLine(deployment)}`]);
        printNotices(notices);
      },
    }),

    logs: defineCommand({
      description: "read runtime logs, as OTLP JSON or JSON lines",
      arguments: { "[file]": { description: "by default, standard input", default: "-" } },
      options: {
        "--env <name>": "the environment that they come from, if they do not say",
        "--release <version>": "the version that wrote them, if they do not say",
      },
      run: readLogs,
    }),
  },
});

async function readLogs(options: Version, file: string): Promise<void> {
  const { LogReader } = await import("../../engine/features/lineage/deploy/log-reader.ts");
  const reader = new LogReader();
  const input = await openLog(file);
  const totals = { read: 0, added: 0, joined: 0, errors: 0 };
  await withEngine(async (client) => {
    for await (const records of reader.read(input)) {
      totals.read += records.length;
      while (records.length > 0) {
        const counts = await client.request("deploy.logs", {
          records: records.splice(0, RECORDS_PER_REQUEST),
          environment: options.env,
          release: options.release,
        });
        for (const name of ["added", "joined", "errors"] as const) totals[name] += counts[name];
      }
    }
  });
  const { count, first } = reader.bad;
  printReport(options, { ...totals, bad: count, badLines: first }, () => [
    `Read ${totals.read}: ${totals.added} new, ${totals.joined} joined to a deployment, ${plural(totals.errors, "error")}, ${plural(count, "bad line")}.`,
  ]);
  for (const { line, problem } of first)
    printStderr(`${file === "-" ? "line " : `${file}:`}${line}: ${problem}`, "yellow");
  if (count > first.length) printStderr(`and ${count - first.length} more`, "yellow");
  if (reader.untimed > 0)
    printStderr(
      `${reader.untimed} had no time. Those count as read where the log begins like an earlier one, and as new in an excerpt of one. Log a time for an exact count.`,
      "dim",
    );
  if (totals.joined < totals.added)
    printStderr(
      "Entries join a deployment by version. Record it with `pitwall deploy record`, or give --release.",
      "dim",
    );
  if (totals.read === 0 && count > 0) process.exitCode = EXIT.failed;
}

async function openLog(file: string): Promise<AsyncIterable<Buffer>> {
  if (file === "-" && process.stdin.isTTY) throw new UsageError("Name a log file, or pipe one in.");
  if (file === "-") return process.stdin;
  try {
    const handle = await open(file);
    if ((await handle.stat()).isDirectory()) throw new Error("it is a folder");
    return handle.createReadStream({ highWaterMark: READ_BYTES });
  } catch (error) {
    throw new UsageError(`Cannot read ${file}: ${messageOf(error)}.`);
  }
}
