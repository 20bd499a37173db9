// How soon `status` answers and the cockpit shows a task, with one task stored and with a thousand.
import { openViewer } from "../cockpit/viewer.js";
import { median } from "../statistics.js";
import { crowdJournal } from "./crowd.js";
import { onStage, PROGRAM, timed } from "./stage.js";

const RUNS = 11;
/** Four events a turn, so a thousand such tasks make a million. */
const TURNS = 250;

async function measure({ run, pitwall, repo, env }, stored) {
  const samples = { node: [], status: [], frame: [] };
  for (let round = 0; round < RUNS; round++) {
    samples.node.push(await timed(() => run(process.execPath, ["-e", ""])));
    samples.status.push(await timed(() => pitwall("status")));
    let cockpit;
    samples.frame.push(
      await timed(() => (cockpit = openViewer([PROGRAM], { cwd: repo, env })).press("", /Agent old/)),
    );
    await cockpit.quit();
  }
  const beside = { unit: "ms", beside: "bare `node`", baseline: median(samples.node) };
  return [
    { figure: `\`status\`${stored}`, value: median(samples.status), ...beside, target: 3 },
    { figure: `The cockpit's first frame${stored}`, value: median(samples.frame), ...beside, target: 9 },
  ];
}

export function measureStarts() {
  return onStage(async (stage) => {
    await stage.pitwall("run", `Agent old takes ${TURNS} turns`);
    const few = await measure(stage, "");
    await stage.pitwall("engine", "stop");
    const { tasks, events } = crowdJournal(stage.state, 1000);
    // This one starts the engine, which reads the new events.
    const listed = JSON.parse(await stage.pitwall("status", "--json")).length;
    if (listed !== tasks || events < 1e6) throw new Error(`${listed} tasks are listed, of ${events} events.`);
    return [...few, ...(await measure(stage, ", 1,000 tasks and a million events"))];
  });
}
