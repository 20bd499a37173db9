import { changes } from "./changes.ts";
import { checkpoints } from "./checkpoints.ts";
import { conversation } from "./conversation.ts";
import { cost } from "./cost.ts";
import { memory } from "./memory.ts";
import { plan } from "./plan.ts";
import { terminal } from "./terminal.ts";
import type { View } from "./view.ts";

/** In the order of their tabs and number keys. */
export const VIEWS: View[] = [conversation, terminal, changes, plan, memory, cost, checkpoints];
