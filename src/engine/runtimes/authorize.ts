// Whether an agent may take an action. Every runtime asks here, so the rules are the same for all.
import { type ApprovalRequest, isLooser } from "../../protocol/values.ts";
import {
  judgeCommand,
  judgeServerCall,
  judgeTyping,
  type Policy,
  type Verdict,
} from "../services/policy/judge.ts";
import { question, waitingReason } from "../workspace/approvals.ts";
import { enterFolder } from "../workspace/shell-commands.ts";
import type { TaskHandle } from "../workspace/task-handle.ts";
import type {
  ActionRequest,
  AgentAction,
  Authorization,
  EditAction,
  EnvironmentProposal,
} from "./runtime.ts";

/** What even this policy allows can only read. */
const STRICTEST: Policy = { mode: "strict", allow: [], ask: [], deny: [] };

/** The policy's verdict on an action, with what the person needs to see if it asks. */
type Review = Verdict & Pick<ApprovalRequest, "kind" | "subject" | "detail" | "options">;

/** Tries a proposal out, and then refuses it or asks the person. */
export type ProposeEnvironment = (
  proposal: EnvironmentProposal & { call: string },
  signal: AbortSignal,
) => Promise<Authorization>;

/** Takes an action past the person's earlier answer, the kind's read-only rule and the policy, and asks if need be. */
export async function authorize(
  handle: TaskHandle,
  { call, action, shell, cwd, isGranted }: ActionRequest,
  propose: ProposeEnvironment,
  signal: AbortSignal,
): Promise<Authorization> {
  const deny = (reason: string): Authorization => ({ decision: "deny", reason });
  const granted = isGranted ? { allowed: true, reason: null, cwd: null } : null;
  const answer = handle.session?.calls.find(({ id }) => id === call)?.answer ?? granted;
  if (answer?.allowed === false) {
    const no =
      action.kind === "question" ? "The developer's answer is no." : "The developer denied this call.";
    return deny(answer.reason ? `${no} Their reason: ${answer.reason}` : no);
  }

  if (action.kind === "question" && handle.task.eval)
    return deny("Nobody is there to answer. Decide for yourself, and say in your answer what you chose.");

  if (action.kind === "environment")
    return answer ? { decision: "allow", writes: false } : propose({ ...action, call }, signal);

  const review = await reviewAction(action, handle.policy);
  const strict = review && (await reviewAction(action, STRICTEST));
  const writes = strict !== undefined && strict.decision !== "allow" && action.kind !== "question";
  signal.throwIfAborted();
  if (writes && handle.kind.readOnly) {
    const cause = strict.kind === "edit" ? "" : ` ${strict.reason}`;
    return deny(
      `This call was refused: a question is read-only.${cause} Say in your answer what you would do.`,
    );
  }
  if (review?.decision === "deny") return deny(`This call was refused: ${review.reason}`);

  const usesShell = shell && (action.kind === "command" || action.kind === "input");
  const inNewShell = usesShell && handle.workspace.shellLost;
  if (inNewShell && review && usesUnsetVariables(review.subject))
    return deny(
      "This call was not run: it uses variables, and the shell that held them is gone. Set them again.",
    );
  // A command runs in the folder that the person was shown, or else where the agent left the shell.
  const folder = answer?.cwd ?? (inNewShell ? handle.execution.cwd : null);
  const isFolderGone = shell !== undefined && folder !== null && !(await enterFolder(shell, folder, signal));
  if (isFolderGone && !answer) return deny(`This call was not run: the shell is new, and ${folder} is gone.`);

  if (review && (isFolderGone || (review.decision === "ask" && !answer))) {
    const { kind, subject, detail, options, always } = review;
    const reason = `${isFolderGone ? `${folder}, where this was approved to run, is gone. ` : ""}${review.reason}`;
    const where = { cwd: usesShell ? shell.cwd : (cwd ?? null) };
    const asked = question(handle, { call, kind, subject, detail, options, reason, always, ...where });
    handle.waitFor("approval", waitingReason(asked.approval), asked);
    return { decision: "ask" };
  }
  // An after-edit hook may change any file.
  const isPlainEdit = action.kind === "edit" && !handle.task.binding.afterEdit?.length;
  if (writes) handle.workspace.willChange(isPlainEdit ? action.path : null);
  return { decision: "allow", writes };
}

/** Undefined when the policy has nothing to say about the action. */
export async function reviewAction(action: AgentAction, policy: Policy): Promise<Review | undefined> {
  switch (action.kind) {
    case "read":
    case "environment":
      return undefined;
    case "command":
      return reviewOf("command", action.command, await judgeCommand(action.command, policy));
    case "input": {
      const verdict = await judgeTyping(action.keys, action.dialogue, policy);
      const reason = `${verdict.reason} It would be typed into ${action.dialogue.program ?? "a running command"}.`;
      return reviewOf("command", action.line, { ...verdict, reason });
    }
    case "edit":
      return reviewEdit(action, policy);
    case "edits":
      return reviewEdits(action.edits.map((edit) => reviewEdit(edit, policy)));
    case "server-call":
      return reviewOf("command", action.shown, judgeServerCall(action.call, policy));
    case "add-checks": {
      if (isLooser(policy.mode, "accept-edits")) return undefined;
      const reason = "The agent adds subtasks with these checks, which the engine will run unasked.";
      return reviewOf("command", action.checks.join("\n"), { decision: "ask", reason, always: [] });
    }
    case "question": {
      const options = action.options?.length ? action.options : undefined;
      const reason = options
        ? "The agent waits for your answer. Pick an option, or send your own as a message."
        : "The agent waits for your answer. Send it as a message, or allow for yes and deny for no.";
      return { ...reviewOf("question", action.question, { decision: "ask", reason, always: [] }), options };
    }
  }
}

function reviewOf(kind: Review["kind"], subject: string, verdict: Verdict): Review {
  return { ...verdict, kind, subject, detail: null };
}

function reviewEdit({ path, removed, added, extent, inWorkingTree }: EditAction, { mode }: Policy): Review {
  const marked = (mark: string, text: string): string[] => {
    const lines = text ? text.replace(/\n$/, "").split("\n") : [];
    return lines.map((line) => mark + line);
  };
  const reasons = {
    match: "Strict mode asks before every edit.",
    "every-match": "Strict mode asks before every edit. This one replaces every match.",
    file: "Strict mode asks before a file is created or replaced whole.",
  };
  const isElsewhere = mode === "accept-edits" && !inWorkingTree;
  return {
    decision: mode === "strict" || isElsewhere ? "ask" : "allow",
    reason: isElsewhere
      ? "This path is git's own, a link or outside the repository, so it is not accepted with other edits."
      : reasons[extent],
    always: [],
    kind: "edit",
    subject: path,
    detail: [...marked("-", removed), ...marked("+", added)].join("\n"),
  };
}

/** As one question, with each change under its file's name. */
function reviewEdits(reviews: Review[]): Review | undefined {
  const strictest = reviews.find(({ decision }) => decision !== "allow") ?? reviews[0];
  if (!strictest || reviews.length === 1) return strictest;
  return {
    ...strictest,
    subject: [...new Set(reviews.map(({ subject }) => subject))].join(", "),
    detail: reviews.map(({ subject, detail }) => `@@ ${subject}\n${detail}`).join("\n"),
  };
}

/** In a new shell, `rm -rf ./$OUT/*` means something else. A variable that the command sets itself is safe. */
function usesUnsetVariables(command: string): boolean {
  return [...command.matchAll(/\$\{?([A-Za-z_]\w*)/g)].some(
    ([, name = ""]) =>
      !["HOME", "PWD"].includes(name) && !new RegExp(`(^|[\\s;&|(])(${name}=|for ${name}\\b)`).test(command),
  );
}
