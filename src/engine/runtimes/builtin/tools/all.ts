import { ask } from "./ask.ts";
import { bash } from "./bash.ts";
import { edit } from "./edit.ts";
import { grep } from "./grep.ts";
import { graph, outline, search } from "./index-tools.ts";
import { trace, why } from "./lineage-tools.ts";
import { list } from "./list.ts";
import { notes } from "./notes.ts";
import { plan } from "./plan.ts";
import { read } from "./read.ts";
import { recall } from "./recall.ts";
import { skill } from "./skill.ts";
import { terminal } from "./terminal.ts";
import { test } from "./test.ts";
import { webFetch } from "./web-fetch.ts";
import { write } from "./write.ts";

/** The order is part of the cached prompt. */
export const TOOLS = [
  bash,
  terminal,
  test,
  read,
  write,
  edit,
  grep,
  list,
  search,
  graph,
  outline,
  why,
  trace,
  webFetch,
  skill,
  notes,
  recall,
  plan,
  ask,
];
