import { z } from "zod";
import { defineTool } from "./tool.ts";

/** Each is picked with one digit. */
const MAX_OPTIONS = 9;

const Option = z.string().trim().regex(/^.+$/, "An option is one line").max(300);

export const ask = defineTool({
  name: "ask",
  description: "Ask the developer, and wait. They may be away for hours, so ask only what you cannot decide.",
  input: z
    .object({ question: z.string().regex(/\S/).max(4000), options: z.array(Option).optional() })
    .refine(({ options = [] }) => options.length <= MAX_OPTIONS, `Give at most ${MAX_OPTIONS} options`),
  summary: ({ question }) => `ask: ${question}`,
  action: ({ question, options }) => ({ kind: "question", question, options }),
  run: () =>
    Promise.resolve(
      "The developer has replied. If no instruction follows, the answer is yes. If one follows that is about something else, ask again.",
    ),
});
