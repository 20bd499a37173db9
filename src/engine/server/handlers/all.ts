import type { Handlers } from "../connection.ts";
import { AGENT_HANDLERS } from "./agents.ts";
import { APPROVAL_HANDLERS } from "./approvals.ts";
import { BRANCH_HANDLERS } from "./branches.ts";
import { CHANNEL_HANDLERS } from "./channel.ts";
import { HABIT_HANDLERS } from "./habits.ts";
import { INSPECTION_HANDLERS } from "./inspection.ts";
import { LINEAGE_HANDLERS } from "./lineage.ts";
import { MEMORY_HANDLERS } from "./memory.ts";
import { PAIRING_HANDLERS } from "./pairing.ts";
import { PROJECT_HANDLERS } from "./projects.ts";
import { REMOTE_HANDLERS } from "./remote.ts";
import { REVIEW_HANDLERS } from "./review.ts";
import { SEARCH_HANDLERS } from "./search.ts";
import { SHARING_HANDLERS } from "./sharing.ts";
import { SHELL_HANDLERS } from "./shell.ts";
import { SPENDING_HANDLERS } from "./spending.ts";
import { TASK_HANDLERS } from "./tasks.ts";
import { TIDYING_HANDLERS } from "./tidying.ts";
import { TOOLS_HANDLERS } from "./tools.ts";
import { WAREHOUSE_HANDLERS } from "./warehouse.ts";
import { WORK_HANDLERS } from "./work.ts";

export const HANDLERS: Handlers = {
  ...CHANNEL_HANDLERS,
  ...PROJECT_HANDLERS,
  ...TASK_HANDLERS,
  ...TIDYING_HANDLERS,
  ...PAIRING_HANDLERS,
  ...APPROVAL_HANDLERS,
  ...INSPECTION_HANDLERS,
  ...MEMORY_HANDLERS,
  ...SEARCH_HANDLERS,
  ...WORK_HANDLERS,
  ...BRANCH_HANDLERS,
  ...SPENDING_HANDLERS,
  ...SHELL_HANDLERS,
  ...LINEAGE_HANDLERS,
  ...WAREHOUSE_HANDLERS,
  ...AGENT_HANDLERS,
  ...REVIEW_HANDLERS,
  ...TOOLS_HANDLERS,
  ...HABIT_HANDLERS,
  ...SHARING_HANDLERS,
  ...REMOTE_HANDLERS,
};
