import type { Command } from "commander";

export type Define = (program: Command) => void;

/** Each file exports a function by the name of its command. */
function group<Name extends string>(
  files: Record<Name, unknown> & NoInfer<{ [Own in Name]: () => Promise<Record<Own, Define>> }>,
): { name: string; load: () => Promise<Define> }[] {
  const loaders: { [Own in Name]: () => Promise<Record<Own, Define>> } = files;
  return (Object.keys(loaders) as Name[]).map((name) => ({
    name,
    load: async () => (await loaders[name]())[name],
  }));
}

/** By their headings in the help. Only the file of the command that runs is loaded. */
export const COMMANDS = {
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
    rewind: () => import("./rewind.ts"),
    open: () => import("./open.ts"),
    sync: () => import("./sync.ts"),
    land: () => import("./land.ts"),
    pr: () => import("./pr.ts"),
    export: () => import("./export.ts"),
    import: () => import("./import.ts"),
  }),
  "Tidy up:": group({
    archive: () => import("./archive.ts"),
    rm: () => import("./rm.ts"),
    gc: () => import("./gc.ts"),
  }),
  "Trace and improve:": group({
    why: () => import("./why.ts"),
    trace: () => import("./trace.ts"),
    deploy: () => import("./deploy.ts"),
    agents: () => import("./agents.ts"),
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
