import { agents } from "./agents.ts";
import { deploy } from "./deploy.ts";
import { hooks } from "./hooks.ts";
import { review } from "./review.ts";
import { trace } from "./trace.ts";
import { query, warehouse } from "./warehouse.ts";
import { journal, why } from "./why.ts";

export const LINEAGE = [why, trace, deploy, agents, review, journal, query, warehouse, hooks];
