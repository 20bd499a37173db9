import { z } from "zod";

/** The `cockpit` section of the person's config. */
export const Preferences = z.strictObject({
  keys: z.record(z.string(), z.array(z.string())).describe("Other keys for actions, by the action's name."),
  theme: z.enum(["auto", "dark", "light"]).describe("The terminal's background. auto asks the terminal."),
  ascii: z.boolean().describe("Draw with ASCII alone."),
  plain: z.boolean().describe("Print lines of text in place of a screen, for a screen reader."),
  mouse: z.boolean().describe("Take clicks and the wheel."),
  notifications: z.boolean().describe("Raise a desktop notification when a task needs you."),
});

export type Preferences = z.infer<typeof Preferences>;

export const DEFAULT_PREFERENCES: Preferences = {
  keys: {},
  theme: "auto",
  ascii: false,
  plain: false,
  mouse: true,
  notifications: true,
};
