import { z } from "zod";
import { NoteKind } from "../../../../protocol/values.ts";
import { defineTool, ToolError } from "./tool.ts";

const NewNote = z.object({
  kind: NoteKind,
  text: z.string().regex(/\S/).max(1000),
  scope: z
    .enum(["task", "project", "agent"])
    .optional()
    .describe(
      "Default: task. A lasting lesson for this project, or for every project (agent), is proposed to the developer.",
    ),
});

export const notes = defineTool({
  name: "notes",
  description:
    "Keep short notes that outlast your context window. Add TODOs in the order that you will do them.",
  input: z.object({
    add: z.array(NewNote).max(50).optional(),
    done: z.array(z.string()).optional().describe("Ids of finished TODOs."),
    forget: z.array(z.string()).optional().describe("Ids of notes that no longer hold."),
  }),
  summary: ({ add = [], done = [], forget = [] }) =>
    [
      ...add.map(({ kind, text }) => `${kind}: ${text}`),
      ...done.map((id) => `done: ${id}`),
      ...forget.map((id) => `forget: ${id}`),
    ].join("; "),
  async run({ add = [], done = [], forget = [] }, { runtime, reportProgress }) {
    const known = await runtime.notes.list();
    const unknown = [...done, ...forget].filter((id) => !known.some((note) => note.id === id));
    if (unknown.length > 0)
      throw new ToolError(
        `Nothing was changed, as there is no note ${unknown.join(", ")}. The ids are: ${known.map(({ id }) => id).join(", ") || "none"}.`,
      );

    if (add.length + done.length > 0) reportProgress();
    for (const note of known.filter(({ id }) => done.includes(id)))
      runtime.notes.write({ ...note, done: true });
    for (const id of forget) runtime.notes.forget(id);
    const added = add.map(({ kind, text, scope = "task" }) => {
      const note = { kind, text, done: false, source: `the agent, turn ${runtime.task.spent.turns}` };
      if (scope !== "task") runtime.notes.propose(scope, note);
      return `${runtime.notes.write(note)} ${text}${scope === "task" ? "" : " (also proposed to the developer)"}`;
    });
    return ["Noted.", ...added].join("\n");
  },
});
