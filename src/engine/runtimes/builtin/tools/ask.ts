import { z } from "zod";
import { defineTool } from "./tool.ts";

export const ask = defineTool({
  name: "ask",
  description:
    "Ask the developer a question, and wait. They may be away for hours, so ask only what you cannot sensibly decide.",
  input: z.object({ question: z.string().regex(/\S/).max(4000) }),
  summary: ({ question }) => `ask: ${question}`,
  action: ({ question }) => ({ kind: "question", question }),
  run: () =>
    Promise.resolve(
      "The developer has replied. If no instruction follows, the answer is yes. If one follows that is about something else, ask again.",
    ),
});
