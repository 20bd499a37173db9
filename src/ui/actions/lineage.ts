import type { Trace, TracedError, Why } from "../../protocol/lineage/commands.ts";
import {
  deploymentLines,
  errorLines,
  fixGoal,
  journalLines,
  traceLines,
  whyLines,
} from "../../protocol/lineage/lines.ts";
import { headline } from "../../protocol/text.ts";
import { loadLogAround } from "../connection/logs.ts";
import { updateReader } from "../sheets/front.ts";
import type { Cockpit } from "../store.ts";
import { whenAnswered } from "./late.ts";
import { zoomOn } from "./navigation.ts";
import { composeTaskFor } from "./new-task.ts";
import { type Item, prompt, showItems } from "./pages.ts";
import { showLines } from "./report.ts";

/** The way into the conversation, for a turn that is in this engine's journal. */
function turnAction(
  { store }: Cockpit,
  taskId: string | null | undefined,
  turn: Why["turn"],
): Item["action"] {
  const task = store.getState().engine.tasks[taskId ?? ""];
  if (!task || !turn?.local) return undefined;
  return {
    label: `open turn ${turn.number} of ${task.alias}`,
    async run(cockpit) {
      zoomOn(cockpit, task.id);
      updateReader(cockpit, { cursor: { key: String(turn.seq), row: 0, index: 0, above: 2 } });
      await loadLogAround(cockpit, task, turn.seq);
    },
  };
}

export function composeWhy(cockpit: Cockpit): void {
  prompt(
    cockpit,
    { title: "Why is this code as it is?", label: "Of", placeholder: "FILE:LINE, or a commit" },
    (target) =>
      whenAnswered(cockpit, cockpit.client.request("why", { target }), (why) => {
        const action = turnAction(cockpit, why.taskUid, why.turn);
        showItems(cockpit, `Why ${target}`, [{ lines: whyLines(why), action }], why.notices);
      }),
  );
}

export function composeTrace(cockpit: Cockpit): void {
  const placeholder = "A deployment, an environment, an image, a tag or a pasted stack trace";
  prompt(cockpit, { title: "Trace back to commits and sessions", label: "From", placeholder }, (ref) =>
    whenAnswered(cockpit, cockpit.client.request("trace", { ref }), (trace) => {
      const errors = trace.errors.flatMap((error) => errorItems(cockpit, trace, error));
      const rest = { lines: traceLines({ ...trace, errors: [] }) };
      showItems(cockpit, `Trace of ${headline(ref, 60)}`, [...errors, rest], trace.notices);
    }),
  );
}

function errorItems(cockpit: Cockpit, trace: Trace, error: TracedError): Item[] {
  function fix(): void {
    cockpit.store.setState({ pager: null });
    composeTaskFor(cockpit, fixGoal(trace, error));
  }
  const frame = error.frames.find(({ turn }) => turn?.local);
  const action = frame && turnAction(cockpit, frame.author?.taskUid, frame.turn);
  return [
    { lines: errorLines(error), action: { label: "start a task to fix it", run: fix } },
    ...(frame && action ? [{ lines: [`  The turn that wrote ${frame.path}:${frame.line}`], action }] : []),
  ];
}

export async function showDeployments(cockpit: Cockpit): Promise<void> {
  await whenAnswered(cockpit, cockpit.client.request("deploy.list", {}), (report) => {
    const items = deploymentLines(report).map((line) => ({ lines: [line] }));
    showItems(cockpit, "Deployments", items, report.notices);
  });
}

export async function showJournal(cockpit: Cockpit): Promise<void> {
  await whenAnswered(cockpit, cockpit.client.request("lineage.journal", {}), (journal) =>
    showLines(cockpit, "What sessions tried and learnt", journalLines(journal)),
  );
}
