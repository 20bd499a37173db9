import { Command, type Help } from "commander";
import { UsageError } from "../../protocol/failure.ts";
import type { AddCommand } from "../shared/command.ts";
import manifest from "../../../package.json" with { type: "json" };

export const HOST_HELP =
  "Put --host [USER@]SERVER[:FOLDER] first, or set PITWALL_HOST, to drive an engine on a server over SSH.";

/** Moves a leading `--host` into PITWALL_HOST. Later ones are a command's own. An empty one means this machine. */
export function takeHostFlag(words: string[]): string[] {
  const [first = "", ...rest] = words;
  if (first !== "--host" && !first.startsWith("--host=")) return words;
  const host = first === "--host" ? rest.shift() : first.slice("--host=".length);
  if (host === undefined) throw new UsageError("--host needs a server, such as dev@build:src/shop.");
  process.env.PITWALL_HOST = host;
  return rest;
}

/** By their headings in the help. Only the file of the command that runs is loaded. */
const COMMANDS = {
  "Start and watch:": group({
    cockpit: () => import("./cockpit.ts"),
    demo: () => import("./demo.ts"),
    run: () => import("./run.ts"),
    ask: () => import("./ask.ts"),
    act: () => import("./act.ts"),
    status: () => import("./status.ts"),
    wait: () => import("./wait.ts"),
    log: () => import("./log.ts"),
  }),
  "Steer:": group({
    say: () => import("./say.ts"),
    finish: () => import("./finish.ts"),
    pair: () => import("./steer.ts"),
    handoff: () => import("./steer.ts"),
    approvals: () => import("./approvals.ts"),
    approve: () => import("./approve.ts"),
    deny: () => import("./deny.ts"),
    plan: () => import("./plan.ts"),
    attach: () => import("./attach.ts"),
    forward: () => import("./forward.ts"),
    interrupt: () => import("./steer.ts"),
    pause: () => import("./steer.ts"),
    resume: () => import("./resume.ts"),
    cancel: () => import("./steer.ts"),
  }),
  "Take the work:": group({
    diff: () => import("./diff.ts"),
    pick: () => import("./pick.ts"),
    drop: () => import("./drop.ts"),
    rewind: () => import("./rewind.ts"),
    open: () => import("./open.ts"),
    sync: () => import("./sync.ts"),
    land: () => import("./land.ts"),
    pr: () => import("./pr.ts"),
    export: () => import("./export.ts"),
    import: () => import("./import.ts"),
  }),
  "Clean up:": group({
    archive: () => import("./archive.ts"),
    rm: () => import("./rm.ts"),
    gc: () => import("./gc.ts"),
  }),
  "Trace and improve:": group({
    why: () => import("./why.ts"),
    trace: () => import("./trace.ts"),
    deploy: () => import("./deploy.ts"),
    agents: () => import("./agents.ts"),
    eval: () => import("./eval.ts"),
    review: () => import("./review.ts"),
    journal: () => import("./journal.ts"),
    query: () => import("./query.ts"),
    warehouse: () => import("./warehouse.ts"),
    hooks: () => import("./hooks.ts"),
  }),
  "Find code:": group({
    search: () => import("./search.ts"),
    graph: () => import("./graph.ts"),
    index: () => import("./index.ts"),
  }),
  "Cost and memory:": group({
    cost: () => import("./cost.ts"),
    budget: () => import("./budget.ts"),
    context: () => import("./context.ts"),
    compact: () => import("./steer.ts"),
    memory: () => import("./memory.ts"),
  }),
  "Other channels:": group({
    remote: () => import("./remote.ts"),
    notify: () => import("./notify.ts"),
    mcp: () => import("./mcp.ts"),
  }),
  "Set up:": group({
    init: () => import("./init.ts"),
    trust: () => import("./trust.ts"),
    commands: () => import("./commands.ts"),
    tools: () => import("./tools.ts"),
    doctor: () => import("./doctor.ts"),
    completion: () => import("./completion.ts"),
    policy: () => import("./policy.ts"),
    engine: () => import("./engine.ts"),
  }),
};

/** The commands of a normal day, in the order that it needs them. `--help` starts with these. */
const EVERYDAY = "cockpit run ask status log say approve finish diff land resume cancel".split(" ");

/** The command line, with the command that is `wanted` alone, or with all if there is no such command. */
export async function defineProgram(wanted?: string): Promise<Command> {
  const program = new Command("pitwall")
    .description(`${manifest.description}.\nWith no command, opens the cockpit.`)
    .version(manifest.version)
    .option("--help-all", "describe every command")
    .helpCommand(false)
    .showHelpAfterError("Run it with --help to see how it is used.")
    .exitOverride();
  const all = Object.entries(COMMANDS).flatMap(([heading, group]) =>
    group.map((entry) => ({ heading, ...entry })),
  );
  const named = all.filter(({ name }) => name === wanted);
  for (const { heading, name, load } of named.length > 0 ? named : all)
    (await load())(program.commandsGroup(heading), name);
  // Only now, or the commands would inherit it.
  return program
    .configureHelp({ formatHelp: shortHelp })
    .addHelpText("after", `\n${HOST_HELP}`)
    .on("option:help-all", () => program.configureHelp({}).help());
}

/** Describes the everyday commands, and only names the others. */
function shortHelp(program: Command, help: Help): string {
  const everyday = EVERYDAY.flatMap((name) => program.commands.filter((command) => command.name() === name));
  const list = (heading: string, rows: [term: string, text: string][]): string => {
    const width = Math.max(...rows.map(([term]) => term.length));
    return [heading, ...rows.map(([term, text]) => help.formatItem(term, width, text, help))].join("\n");
  };
  const others = Object.entries(COMMANDS).map(([heading, entries]): [string, string] => [
    heading,
    entries.flatMap(({ name }) => (EVERYDAY.includes(name) ? [] : name)).join(", "),
  ]);
  const parts = [
    `Usage: ${help.commandUsage(program)}`,
    program.description(),
    list(
      "Every day:",
      everyday.map((command) => [command.name(), command.description()]),
    ),
    list("The rest, each with its own --help:", others),
    list(
      "Options:",
      help.visibleOptions(program).map(({ flags, description }) => [flags, description]),
    ),
  ];
  return `${parts.join("\n\n")}\n`;
}

/** Each file exports its command under the command's name. */
function group<Name extends string>(
  files: Record<Name, unknown> & NoInfer<{ [Own in Name]: () => Promise<Record<Own, AddCommand>> }>,
): { name: string; load: () => Promise<AddCommand> }[] {
  const loaders: { [Own in Name]: () => Promise<Record<Own, AddCommand>> } = files;
  return (Object.keys(loaders) as Name[]).map((name) => ({
    name,
    load: async () => (await loaders[name]())[name],
  }));
}
