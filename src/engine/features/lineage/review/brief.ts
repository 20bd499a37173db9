import type { SessionFacts } from "../../../../protocol/commands/agents.ts";
import { shorten } from "../../../../protocol/text.ts";
import { BYTES_PER_TOKEN } from "../../../services/model/messages.ts";
import type { Engine } from "../../../server/engine.ts";
import { definitionOf } from "../agents/versions.ts";
import type { Scope } from "../scope.ts";
import type { Row } from "../warehouse/tables.ts";
import { factsOf } from "./facts.ts";
import { fileFor, readText } from "./proposals.ts";
import { transcriptOf } from "./transcript.ts";

const MAX_TOKENS = 60_000;

export interface Brief {
  text: string;
  facts: SessionFacts;
  /** Those that a criticism can cite. */
  turns: Set<number>;
}

/** All that the reviewing model is told about one session. */
export async function briefFor(
  engine: Engine,
  scope: Scope,
  session: Row<"sessions">,
  task: Row<"tasks">,
  maxContextTokens: number,
): Promise<Brief> {
  const root = scope.git.folder;
  const room = Math.min(MAX_TOKENS, maxContextTokens * 0.7) * BYTES_PER_TOKEN;
  const facts = await factsOf(scope, session, task);
  const { text: transcript, turns } = transcriptOf(engine.journal, session, Math.floor(room * 0.6));
  // A change is proposed to the files as they are today, and an agent may have been deleted since.
  const current = (target: "instructions" | "memory"): Promise<string> =>
    fileFor(engine, { root, agent: session.agent, home: undefined }, { target })
      .then((file) => readText({ root, file }))
      .catch(() => "");
  const version = scope.records.local.get("agent_versions", session.agent_version);
  const skills = (version ? definitionOf(version).skills : []).map(({ name, description, text }) =>
    transcript.includes(`skill {"name":"${name}"}`)
      ? `${name}, which it loaded:\n${text}`
      : `${name}: ${description}`,
  );
  const errors = await scope.records.where("signals", "session = ? ORDER BY at DESC LIMIT 3", session.id);
  const parts = {
    goal: task.goal,
    facts: [JSON.stringify(facts), ...errors.map(({ message }) => `Later, in a deployment: ${message}`)].join(
      "\n",
    ),
    instructions: await current("instructions"),
    memory: await current("memory"),
    skills: skills.join("\n\n"),
  };
  const sections = [
    ...Object.entries(parts).map(([tag, text]) => [tag, shorten(text, Math.floor(room * 0.08))] as const),
    ["turns", transcript] as const,
  ].map(([tag, text]) => `<${tag}>\n${text.replace(/<(?=\/\w+>)/g, "&lt;").trim()}\n</${tag}>`);
  return { text: engine.secrets.mask(sections.join("\n\n")).toWellFormed(), facts, turns };
}
