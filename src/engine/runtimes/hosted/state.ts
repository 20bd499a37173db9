import { agentTitle, type Program } from "../../../protocol/hosted.ts";
import { baselineOf, isActive } from "../../../protocol/state.ts";
import type { BuiltinServices } from "../builtin/state.ts";
import { StuckDetector } from "../builtin/stuck.ts";
import type { Toolbox } from "../builtin/tools/all.ts";
import type { RuntimeContext } from "../runtime.ts";

/** What the prompts of one hosted agent share. A restart may lose all of it. */
export class HostedState {
  readonly stuck = new StuckDetector();
  /** Why the agent seems stuck, until a step has dealt with that. */
  symptom: string | null = null;
  /** Calls that the person allowed after the program had stopped. Each may be made once more, unasked. */
  readonly grants = new Set<string>();
  /** What the running program was started with. */
  startedWith = "";

  constructor(
    readonly context: RuntimeContext,
    readonly services: BuiltinServices,
    readonly toolbox: Toolbox,
  ) {}

  get named(): { name: string; program: Program } {
    const { name, program } = this.context.task.binding.agent ?? {};
    if (!name || !program) throw new Error("The task has no hosted agent.");
    return { name, program };
  }

  get title(): string {
    return agentTitle(this.named);
  }

  /** Whether it asks before each command and edit. */
  get asks(): boolean {
    const { name, asks = false } = this.named.program;
    return name !== "custom" || asks;
  }

  /** Changes when the program would have to be started differently. */
  get settings(): string {
    const { task, role } = this.context;
    return JSON.stringify([task.binding.agent, task.binding.model, role]);
  }

  /**
   * Whether the prompt must end after this turn. The protocol has no way to add to one in flight, and the lifecycle
   * takes its steps only between two.
   */
  get mustYield(): boolean {
    const { task, execution, session, role } = this.context;
    const hasIncoming = Boolean(task.incoming?.length) && role === "coder";
    const hasNews = task.messages.length > 0 || hasIncoming || baselineOf(task)?.tell === true;
    return (
      !isActive(task.state) ||
      execution.attached ||
      hasNews ||
      session?.phase !== "working" ||
      task.plan?.stage === "proposed" ||
      this.symptom !== null ||
      this.settings !== this.startedWith ||
      this.context.budgetProblem() !== null
    );
  }

  /** A turn's calls are over. */
  endTurn(): void {
    const { task, workspace, retries } = this.context;
    retries.gotWholeReply();
    if (task.binding.stuckDetection) this.symptom ??= this.stuck.check(workspace.changes);
    void workspace.checkpointCalls();
  }
}
