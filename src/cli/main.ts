#!/usr/bin/env node
import { Command, CommanderError } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { Failure, messageOf } from "../protocol/failure.ts";
import { approvals } from "./commands/approvals.ts";
import { approve } from "./commands/approve.ts";
import { attach } from "./commands/attach.ts";
import { budget } from "./commands/budget.ts";
import { cockpit } from "./commands/cockpit.ts";
import { context } from "./commands/context.ts";
import { cost } from "./commands/cost.ts";
import { demo } from "./commands/demo.ts";
import { deny } from "./commands/deny.ts";
import { diff } from "./commands/diff.ts";
import { doctor } from "./commands/doctor.ts";
import { engine } from "./commands/engine.ts";
import { exportTask } from "./commands/export.ts";
import { forward } from "./commands/forward.ts";
import { gc } from "./commands/gc.ts";
import { importTask } from "./commands/import.ts";
import { graph } from "./commands/graph.ts";
import { index } from "./commands/index.ts";
import { init } from "./commands/init.ts";
import { land } from "./commands/land.ts";
import { LINEAGE } from "./commands/lineage.ts";
import { log } from "./commands/log.ts";
import { mcp } from "./commands/mcp.ts";
import { memory } from "./commands/memory.ts";
import { plan } from "./commands/plan.ts";
import { policy } from "./commands/policy.ts";
import { notify, remote } from "./commands/remote.ts";
import { resume } from "./commands/resume.ts";
import { rewind } from "./commands/rewind.ts";
import { run } from "./commands/run.ts";
import { say } from "./commands/say.ts";
import { search } from "./commands/search.ts";
import { status } from "./commands/status.ts";
import { cancel, compact, interrupt, pause } from "./commands/steer.ts";
import { tools } from "./commands/tools.ts";
import { trust } from "./commands/trust.ts";
import { wait } from "./commands/wait.ts";
import { EXIT, tell } from "./output.ts";

const GROUPS = {
  "Start and watch:": [cockpit, demo, run, status, wait, log],
  "Steer:": [say, approvals, approve, deny, plan, attach, forward, interrupt, pause, resume, cancel],
  "Take the work:": [diff, rewind, land, exportTask, importTask],
  "Trace and improve:": LINEAGE,
  "Find code:": [search, graph, index],
  "Cost and memory:": [cost, budget, context, compact, memory],
  "Other channels:": [remote, notify, mcp],
  "Set up:": [init, trust, tools, doctor, policy, gc, engine],
};

const program = new Command("pitwall")
  .description(`${manifest.description}.\nWith no command, opens the cockpit.`)
  .version(manifest.version)
  .helpCommand(false)
  .showHelpAfterError("Run it with --help to see how it is used.")
  .exitOverride();
for (const [heading, commands] of Object.entries(GROUPS)) {
  program.commandsGroup(heading);
  for (const define of commands) define(program);
}

// A reader such as `head` may leave early.
process.stdout.on("error", () => process.exit());

try {
  const words = process.argv.slice(2);
  const opensCockpit = words.every((word) => ["--ascii", "--plain"].includes(word));
  await program.parseAsync(opensCockpit ? ["cockpit", ...words] : words, { from: "user" });
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? EXIT.ok : EXIT.usage;
  } else {
    tell(`pitwall: ${messageOf(error)}`, "red");
    process.exitCode = error instanceof Failure ? EXIT[error.kind] : EXIT.failed;
  }
}
