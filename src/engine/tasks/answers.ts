import type { Params } from "../../protocol/commands.ts";
import type { NewEvent } from "../../protocol/events.ts";
import { Failure, UsageError } from "../../protocol/failure.ts";
import type { Approval } from "../../protocol/state.ts";
import type { Actor, PlanDraft } from "../../protocol/values.ts";
import { REPAIR_ADVICE } from "../runtimes/environment.ts";
import type { Journal } from "../services/journal/journal.ts";
import { sharedMemoryOf } from "../services/memory-file.ts";
import { readable, tagged, withoutTags } from "../services/model/messages.ts";
import { waitingReason, withdrawals } from "../workspace/approvals.ts";
import { settleBudget } from "../workspace/budgets.ts";
import { acceptedBy } from "./checks/verify.ts";
import { acceptEnvironment } from "./environment.ts";
import type { Caller, Job } from "./job.ts";
import { afterImportConsent, planProblems, sendBack } from "./plans/proposal.ts";

const AGREEING = new Set(
  `y yes yep yeah yup ok okay k sure fine good great nice perfect excellent awesome cool alright right correct lgtm sgtm
  go ahead proceed continue carry start begin run build ship do approve approved accept accepted allow allowed agree
  agreed confirm confirmed works like love thanks sense objections 👍 ✅ 👌 🚀 +1 ja oui si sí`.split(/\s+/),
);
const FILLER = new Set(
  `a all am and away can for get going i i'm is it it's its just let's lets look looks makes me no now on please plan really
  seems sound sounds started that that's the then this to very we with work you your`.split(/\s+/),
);

/** The first answer wins: a later one is told who gave it. */
export function findApproval(journal: Journal, name: string): Approval {
  const pending = Object.values(journal.state.approvals).find(
    ({ id, alias }) => name === alias || name === id,
  );
  if (pending) return pending;
  const closing = journal.closingOf(name);
  if (!closing)
    throw new UsageError(`There is no approval "${name}". \`pitwall approvals\` lists those that wait.`);
  if (closing.type !== "approval.answered")
    throw new Failure(`${name} was withdrawn. \`pitwall approvals\` lists those that wait.`);
  const verb = closing.answer === "deny" ? "denied" : "approved";
  throw new Failure(`${name} was already ${verb} by ${closing.by.name} (${closing.by.channel}).`);
}

/** What goes with an answer: the option that was picked, and the person's own words. */
export function wordsOf(
  { alias, options = [] }: Approval,
  { answer, option, reason }: Omit<Params<"approval.answer">, "approval">,
): string | null {
  // A bare yes would pick nothing.
  const mustPick = options.length > 0 && answer !== "deny" && reason === undefined;
  if (option === undefined && !mustPick) return reason ?? null;
  if (options.length === 0) throw new UsageError(`${alias} has no options to pick from.`);
  const picked = answer === "deny" ? undefined : options[(option ?? 0) - 1];
  if (picked === undefined)
    throw new UsageError(
      `Pick an option of ${alias} from 1 to ${options.length}, as in \`pitwall approve ${alias} 1\`, or answer with a message.`,
    );
  // The agent wrote it, and it comes back as the person's words.
  return [withoutTags(picked), reason].filter(Boolean).join("\n\n");
}

export function answerApproval(
  job: Job,
  approval: Approval,
  answer: "once" | "always" | "deny",
  reason: string | null,
  caller: Caller,
): void {
  const { id, alias, proposal } = approval;
  const by = caller.actor;
  if (proposal && answer !== "deny") {
    const source = `task ${job.root.id.slice(0, 8)}, accepted by ${by.name}`;
    sharedMemoryOf(proposal.scope, job.folders, job.project.root).add({ ...proposal, source });
  }
  const accepted =
    answer !== "deny" && approval.environment ? acceptEnvironment(job, approval.environment, by) : null;
  const events: NewEvent[] = [
    { type: "approval.answered", ...job.ids, approval: id, alias, answer, reason, by },
    ...(answer !== "deny" && reason ? [instruction(job, reason, by)] : []),
    ...(answer === "deny"
      ? afterDenial(job, approval, reason ? ` Their reason: ${reason}` : "")
      : (afterImportConsent(job, approval, by) ?? afterConsent(job, approval))),
    ...(answer === "deny" ? [] : settleBudget(job, approval, by)),
    ...(accepted?.events ?? []),
  ];
  // An interrupted task waits for something else, whatever a background job has asked meanwhile.
  if (job.task.waitsFor === "approval" && !proposal) {
    const next = job.approvals.find((other) => other !== approval);
    events.push(next ? job.waiting("approval", waitingReason(next)) : job.moved("queued", null, by));
  }
  job.adoptEnvironment(caller.env);
  job.journal.append(...events);
  for (const each of [job, ...(accepted?.woken ?? [])]) job.scheduler.wake(each);
}

/** Words that come with a yes reach the agent as a message would. */
function instruction({ task, journal }: Job, words: string, by: Actor): NewEvent {
  const body = journal.blobs.put(tagged("instruction", words));
  return { type: "task.instructed", task: task.id, body, by, relayed: false };
}

// A tool call learns its answer as its result. For the other kinds, these say what follows.

function afterDenial(job: Job, { kind, subject, call, waives }: Approval, why: string): NewEvent[] {
  const { journal } = job;
  if (kind === "host") return [job.message(`The developer denied access to ${subject}.${why}`)];
  if (kind === "plan") return sendBack(job, `The developer did not accept it.${why}`);
  if (kind === "question" && call === null)
    return [job.message(`The developer does not want you to go on as you were.${why}`)];
  const check = kind === "check" && journal.eventsOfType(job.task.id, "check.finished").at(-1);
  if (!check) return [];
  const report = check.summary ?? readable(journal.blobs, check.body);
  if (waives === "baseline")
    return [job.message(`The developer wants the check to pass.${why}\n\n${report}\n\n${REPAIR_ADVICE}`)];
  return [job.message(`The developer wants the check to pass as it stands.${why}\n\n${report}`)];
}

function afterConsent(job: Job, { kind, subject, waives }: Approval): NewEvent[] {
  const { task, root, execution } = job;
  const disputed = waives === "script" && acceptedBy(job, "disputed");
  if (disputed) return [{ type: "scripts.accepted", task: root.id, commit: disputed }];
  if (kind === "host" && !execution.step)
    return [
      job.message(
        `The developer has allowed ${subject}. If a command gave up waiting for it, run that again.`,
      ),
    ];
  if (kind !== "plan" || !execution.candidate) return [];
  const { commit } = execution.candidate;
  return [{ type: "plan.accepted", task: task.id, commit, hosts: task.plan?.hosts ?? [] }];
}

/** The person's edit takes the proposal's place, and is tried and shown like it. */
export async function replacePlan(job: Job, plan: PlanDraft, by: Actor): Promise<void> {
  const problems = await planProblems(plan.subtasks, plan.setup, job.policy);
  if (problems.length > 0) throw new UsageError(problems.join("\n"));
  const { id: task, alias, state } = job.task;
  if (job.task.plan?.stage !== "proposed")
    throw new Failure(`${alias} has no plan that waits for you. To change its course, use \`pitwall say\`.`);
  const reopened = state === "waiting" ? [job.moved("queued", null, by)] : [];
  job.journal.append(...withdrawals(job), { type: "plan.proposed", task, plan }, ...reopened);
  job.scheduler.wake(job);
}

/**
 * A message answers the oldest question, or sends a plan back. Any other approval holds it up. It never accepts a
 * plan, since that allows hosts and spends money.
 */
export function answerByMessage(job: Job, text: string, caller: Caller): string[] {
  const notices: string[] = [];
  const isAnswered = ({ kind }: Approval): boolean =>
    kind === "question" || (kind === "plan" && sendsPlanBack(text, caller.actor));
  const [answered] = job.withSubtasks
    .flatMap((member) => member.approvals.filter(isAnswered).map((approval) => ({ member, approval })))
    .sort((a, b) => a.approval.requestedAt - b.approval.requestedAt);
  if (answered) {
    const { member, approval } = answered;
    answerApproval(member, approval, approval.kind === "plan" ? "deny" : "once", null, caller);
    notices.push(
      approval.kind === "plan"
        ? `That sends the plan back (${approval.alias}): nothing starts, and the agent writes a new one with your message.`
        : `That answers ${approval.alias}.`,
    );
  }
  const [blocking] = job.approvals;
  if (blocking?.kind === "plan") notices.push(planStillWaits(blocking, caller.actor));
  else if (blocking) notices.push(`The message is queued until ${blocking.alias} is answered.`);
  return notices;
}

/** Never from a phone, which has Allow and Deny buttons, and whose message box does not warn of this. */
export function sendsPlanBack(text: string, by: Actor): boolean {
  return !by.channel.startsWith("phone") && !readsAsAgreement(text);
}

function planStillWaits({ alias }: Approval, by: Actor): string {
  const [allow, deny] =
    by.channel === "cli"
      ? [`\`pitwall approve ${alias}\``, `\`pitwall deny ${alias}\``]
      : ["Allowing it", "denying it"];
  return `The plan (${alias}) still waits, as a message does not accept one. ${allow} starts it, and ${deny} sends it back. Either way your message goes with it.`;
}

/** Whether a clause says nothing but yes, as in "Looks good, go ahead" or "Fine, but keep the API". */
function readsAsAgreement(text: string): boolean {
  return text
    .toLowerCase()
    .replaceAll("’", "'")
    .split(/[,.;:!\n—]| - |\b(?:but|and|though)\b/)
    .map((clause) => clause.match(/[\p{L}\p{N}'+]+|\p{Extended_Pictographic}/gu) ?? [])
    .some(
      (words) =>
        words.some((word) => AGREEING.has(word)) &&
        words.every((word) => AGREEING.has(word) || FILLER.has(word)),
    );
}
