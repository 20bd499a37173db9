import type { Folders } from "../../../base/folders.ts";
import type { Indexes } from "../../../services/index/client.ts";
import type { ToolDefinition } from "../../../services/model/provider.ts";
import type { JournalReader } from "../../runtime.ts";
import { ask } from "./ask.ts";
import { bash } from "./bash.ts";
import { edit } from "./edit.ts";
import { explore } from "./explore.ts";
import { graph } from "./graph.ts";
import { environment } from "./environment.ts";
import { grep } from "./grep.ts";
import { list } from "./list.ts";
import { notes } from "./notes.ts";
import { outline } from "./outline.ts";
import { read } from "./read.ts";
import { recall } from "./recall.ts";
import { screenshot } from "./screenshot.ts";
import { search } from "./search.ts";
import { skill } from "./skill.ts";
import { terminal } from "./terminal.ts";
import { test } from "./test.ts";
import { type PreparedCall, refusedCall, type Tool } from "./tool.ts";
import { webFetch } from "./web-fetch.ts";
import { write } from "./write.ts";

/** The tools of higher layers, which the wiring passes in. */
export type WiredTools = Record<"why" | "trace" | "plan", Tool>;

interface ToolServices {
  folders: Folders;
  journal: JournalReader;
  indexes: Indexes;
}

/** The order is part of the cached prompt. */
function allTools({ folders, journal, indexes }: ToolServices, { why, trace, plan }: WiredTools): Tool[] {
  return [
    bash,
    terminal,
    test,
    read,
    write,
    edit,
    grep,
    list,
    search(indexes),
    graph(indexes),
    outline(indexes),
    explore(folders),
    why,
    trace,
    webFetch(journal),
    screenshot,
    skill(folders),
    notes,
    recall(journal),
    plan,
    environment,
    ask,
  ];
}

export class Toolbox {
  readonly definitions: ToolDefinition[];
  readonly #tools: Tool[];

  constructor(services: ToolServices, wired: WiredTools) {
    this.#tools = allTools(services, wired);
    this.definitions = this.#tools.map(({ definition }) => definition);
  }

  prepare(name: string, input: unknown): PreparedCall {
    const tool = this.#tools.find(({ definition }) => definition.name === name);
    if (tool) return tool.prepare(input);
    const names = this.definitions.map((definition) => definition.name).join(", ");
    return refusedCall(name, `There is no tool named ${name}. The tools are: ${names}.`);
  }
}
