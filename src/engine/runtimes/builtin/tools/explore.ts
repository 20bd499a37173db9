import { z } from "zod";
import type { Folders } from "../../../base/folders.ts";
import { readPrompt } from "../../../services/prompts.ts";
import { defineTool, type Tool } from "./tool.ts";

/** Running it gives the helper's brief. The loop starts a helper on that, and its answer is the call's result. */
export function explore(folders: Folders): Tool {
  return defineTool({
    name: "explore",
    description:
      "Have a read-only helper answer a question that takes reading many files, and get only its answer. It knows nothing of your task, so give it what it needs. Several in one reply run at once.",
    input: z.object({ question: z.string().regex(/\S/).max(8000) }),
    summary: ({ question }) => question,
    run: ({ question }) =>
      Promise.resolve(`${readPrompt(folders, "explore").trim()}\n\nThe question:\n${question}`),
  });
}
