import { z } from "zod";

/** What a task may read besides its own commit. */
export const References = z.object({});
export type References = z.infer<typeof References>;
