import type { KindName } from "../../../protocol/kinds.ts";
import type { TaskKind } from "../job.ts";
import { ATTEMPT } from "./attempt.ts";
import { CASE } from "./case.ts";
import { ENVIRONMENT } from "./environment.ts";
import { HANDS_OFF } from "./hands-off.ts";
import { PAIRING } from "./pairing.ts";
import { PLAN } from "./plan.ts";
import { QUESTION } from "./question.ts";
import { RACE } from "./race.ts";
import { SUBTASK } from "./subtask.ts";
import { TERMINAL } from "./terminal.ts";

export const KINDS: Record<KindName, TaskKind> = {
  "hands-off": HANDS_OFF,
  pairing: PAIRING,
  terminal: TERMINAL,
  question: QUESTION,
  environment: ENVIRONMENT,
  plan: PLAN,
  subtask: SUBTASK,
  race: RACE,
  attempt: ATTEMPT,
  case: CASE,
};
