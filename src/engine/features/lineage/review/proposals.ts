import { hash } from "node:crypto";
import { existsSync, lstatSync, readFileSync } from "node:fs";
import path from "node:path";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import type { Params, Results } from "../../../../protocol/commands.ts";
import type { Rating } from "../../../../protocol/commands/agents.ts";
import { Failure, UsageError } from "../../../../protocol/failure.ts";
import { isShippedAgent } from "../../../../protocol/hosted.ts";
import { decodeText } from "../../../base/encoding.ts";
import { editTextFile } from "../../../base/replace-file.ts";
import { parseAgent, personaOf, readAgent } from "../../../services/agents.ts";
import { Git } from "../../../services/git/git.ts";
import { PROJECT_MEMORY_FILE } from "../../../services/memory-file.ts";
import { AgentVersion, definitionOf, systemPrompt } from "../../../services/prompts.ts";
import type { Services } from "../../../services/services.ts";
import { findSkills, homeFolders, parseSkill } from "../../../services/skills.ts";
import type { Jobs } from "../../../tasks/job.ts";
import { patchOf, storeVersion, testedPart } from "../agents.ts";
import { type Row, timeOf } from "../warehouse/tables.ts";
import type { Warehouse } from "../warehouse/warehouse.ts";

// Changes that a review proposes to an agent's instructions, skills or memory.

/** A change as the reviewing model words it. */
const Proposal = z.object({
  target: z.enum(["instructions", "skill", "memory"]),
  name: z.string().nullish(),
  reason: z.string(),
  old_text: z.string().nullish(),
  new_text: z.string(),
});

/** A proposal with the file that it would change. pitwall picks that, never the model. */
const Edit = Proposal.extend({ root: z.string(), agent: z.string(), file: z.string() });
type Edit = z.infer<typeof Edit>;

type Place = Pick<Edit, "root" | "agent"> & { home: string | undefined };

export type ReviewServices = Services & { scheduler: Jobs };

const NOT_TESTED = {
  memory: "An eval cannot try a change to memory, which it withholds since it may hold an answer.",
  skill: "An eval cannot try a change to a skill, since each case has the skills of its own commit.",
};

/** Accepting changes the file, and so makes the agent version that its next task will run on. */
export async function decide(
  services: ReviewServices,
  warehouse: Warehouse,
  { rating, accept, digest }: Params<"review.decide">,
): Promise<Results["review.decide"]> {
  const { row, edit, reviewed } = openProposal(warehouse, rating);
  let agentVersion: string | null = null;
  let triedIn: string | null = null;
  if (accept) {
    const made = await apply(services, edit, reviewed, digest);
    const trial = edit.target === "instructions" ? trialOf(services, edit, made) : undefined;
    // The rated session may have had another model than the trial, which ran the agent as it is today.
    const version = trial ? AgentVersion.parse({ ...made, ...testedPart(trial.version) }) : made;
    [agentVersion, triedIn] = [services.journal.blobs.put(version), trial?.run ?? null];
    const at = timeOf(services.clock.now());
    storeVersion(warehouse, { id: agentVersion, agent: edit.agent, at }, version);
  }
  const decided = { ...row, decision: accept ? "accepted" : "rejected", new_version: agentVersion };
  warehouse.put("ratings", [decided]);
  return { ...ratingView(decided), agentVersion, triedIn };
}

/** The two agents of an eval that tries the change. `root` is the caller's repository. It writes nothing. */
export async function planTrial(
  warehouse: Warehouse,
  rating: string,
  root: string | null,
): Promise<Results["review.trial"]> {
  const { edit } = openProposal(warehouse, rating);
  const { agent, file, target } = edit;
  if (target !== "instructions") return { reason: NOT_TESTED[target] };
  if (root !== edit.root) return { reason: `It can only be tried in ${edit.root}.` };
  const { before, after } = await outcomeOf(edit);
  const [now, then] = [parseAgent(file, before), parseAgent(file, after)];
  if ((["provider", "model", "effort"] as const).some((key) => now[key] !== then[key]))
    return {
      reason: "It changes the agent's model or effort. To try that, give `eval run` a copy of the agent.",
    };
  return { agents: [{ agent }, { agent, instructions: then.instructions }], digest: hash("sha256", after) };
}

function openProposal(
  warehouse: Warehouse,
  id: string,
): { row: Row<"ratings">; edit: Edit; reviewed: AgentVersion } {
  const row = warehouse.get("ratings", id);
  if (!row) throw new UsageError(`There is no rating "${id}". \`pitwall review list\` shows them.`);
  const reviewed = warehouse.get("agent_versions", row.agent_version);
  if (row.edit === null || !reviewed) throw new Failure(`${id} proposes no change.`);
  if (row.decision === "accepted") throw new Failure(`${id} is already accepted.`);
  return { row, edit: Edit.parse(JSON.parse(row.edit)), reviewed: definitionOf(reviewed) };
}

/** The latest run that tried the agent as its file now has it, and the version that it ran as. */
function trialOf(
  { journal, folders }: ReviewServices,
  { root, agent }: Edit,
  { system }: AgentVersion,
): { run: string; version: AgentVersion } | undefined {
  const { model, effort } = readAgent(folders, root, agent);
  for (const run of Object.values(journal.state.evals).reverse()) {
    const place = run.agents.findIndex((each) => each.proposed && each.agent === agent);
    const id = run.results.find((result) => result.agent === place && result.version !== null)?.version;
    if (run.root !== root || !id) continue;
    const version = AgentVersion.parse(journal.blobs.get(id));
    const now = { ...version, system, model: model ?? version.model, effort: effort ?? version.effort };
    if (isDeepStrictEqual(now, version)) return { run: run.alias, version };
  }
  return undefined;
}

export function ratingView({ report, decision }: Row<"ratings">): Rating {
  const { proposal, ...rating } = JSON.parse(report) as Rating;
  const state = decision === "accepted" || decision === "rejected" ? decision : "open";
  return { ...rating, proposal: proposal && { ...proposal, state } };
}

export async function fileFor(
  { folders }: ReviewServices,
  { root, agent, home }: Place,
  { target, name }: Pick<Edit, "target" | "name">,
): Promise<string> {
  if (target === "instructions") return readAgent(folders, root, agent).file;
  if (target === "memory") return path.join(root, PROJECT_MEMORY_FILE);
  if (!name || !/^\w[\w.-]{0,63}$/.test(name)) throw new Failure("It names no skill.");
  const repo = new Git(root);
  const skills = await findSkills(repo, await repo.resolve("HEAD"), homeFolders(folders, home));
  const known = skills.find((skill) => skill.name === name && "text" in skill);
  return path.resolve(root, known?.folder ?? path.join(".pitwall", "skills", name), "SKILL.md");
}

/** A file of the repository must not lead elsewhere, since its text goes to the model. */
export function readText({ root, file }: Pick<Edit, "root" | "file">): string {
  for (let step = file; step.startsWith(root + path.sep); step = path.dirname(step)) {
    if (lstatSync(step, { throwIfNoEntry: false })?.isSymbolicLink())
      throw new Failure(`${file} is behind a link.`);
  }
  return decodeText(existsSync(file) ? readFileSync(file) : Buffer.alloc(0));
}

/** The file as it is now and as it would be. Throws if the edit does not apply, or would break the file. */
async function outcomeOf(edit: Edit): Promise<{ before: string; after: string }> {
  const { target, file, name } = edit;
  const plain = (text: string): string => text.replaceAll("\r\n", "\n");
  const [before, old, fresh] = [plain(readText(edit)), plain(edit.old_text ?? ""), plain(edit.new_text)];
  if (old && before.split(old).length !== 2)
    throw new Failure(`The text that it replaces is not in ${file}, or not just once.`);
  const item = target === "memory" && !/^\s*[-*+] /.test(fresh) ? `- ${fresh}` : fresh;
  // Without this, the person's new file would put the built-in loop in the shipped program's place.
  const isShipped = target === "instructions" && isShippedAgent(edit.agent) && !existsSync(file);
  const start = isShipped ? `---\nprogram: ${edit.agent}\n---` : before;
  const gap = start.trim() === "" ? "" : target === "memory" ? "\n" : "\n\n";
  const after = old ? before.replace(old, () => fresh) : `${start.trimEnd()}${gap}${item.trim()}\n`;
  if (after === before || (!old && before.includes(fresh.trim())))
    throw new Failure(`${file} already says that.`);
  if (
    target === "instructions" &&
    !isDeepStrictEqual(parseAgent(file, after).program, parseAgent(file, start).program)
  )
    throw new Failure("It changes what the agent runs, which only you may.");
  const skill = target === "skill" ? await parseSkill(name ?? "", Buffer.from(after)) : null;
  if (skill && "problem" in skill) throw new Failure(`It is no valid skill. ${skill.problem}`);
  return { before, after };
}

/** What the model proposed, as an edit and as the person sees it. Throws if it is malformed or does not apply. */
export async function changeFor(
  services: ReviewServices,
  place: Place,
  proposed: unknown,
): Promise<{ edit: Edit; proposal: Rating["proposal"] } | null> {
  if (proposed === null || proposed === undefined) return null;
  const proposal = Proposal.parse(proposed);
  const { root, agent } = place;
  const file = await fileFor(services, place, proposal);
  const edit = { ...proposal, root, agent, file };
  const { before, after } = await outcomeOf(edit);
  const name = file.startsWith(root + path.sep) ? path.relative(root, file) : file;
  const patch = patchOf([name, before], [name, after]);
  return { edit, proposal: { target: edit.target, reason: edit.reason, file, patch, state: "open" } };
}

/** Writes the file, in its own encoding and line ends, and returns the version that the agent now is. */
async function apply(
  services: ReviewServices,
  edit: Edit,
  reviewed: AgentVersion,
  digest?: string,
): Promise<AgentVersion> {
  const { root, agent: agentName, target } = edit;
  const { after } = await outcomeOf(edit);
  if (digest !== undefined && digest !== hash("sha256", after))
    throw new Failure(
      `${edit.file} has changed meanwhile, so this is not what was tried. Nothing was saved.`,
    );
  editTextFile(edit.file, (text) => (text.includes("\r\n") ? after.replaceAll("\n", "\r\n") : after));

  const agent = readAgent(services.folders, root, agentName);
  const { instructions, memory } = personaOf(services, root, agent);
  const name = edit.name ?? "";
  const skills =
    target === "skill"
      ? [
          ...reviewed.skills.filter((skill) => skill.name !== name),
          { name, ...(await parseSkill(name, Buffer.from(after))) },
        ]
      : reviewed.skills;
  return AgentVersion.parse({
    ...{ ...reviewed, memory, model: agent.model ?? reviewed.model, effort: agent.effort ?? reviewed.effort },
    system: systemPrompt(services.folders, instructions, reviewed.program ? "hosted" : "system"),
    skills: skills.toSorted((a, b) => Number(a.name > b.name) - Number(a.name < b.name)),
  });
}
