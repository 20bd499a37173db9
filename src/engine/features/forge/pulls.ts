import { z } from "zod";
import { CommitId, type PullRequest } from "../../../protocol/values.ts";
import type { GitHub } from "./github.ts";

/** What pitwall reads of GitHub's record of a pull request. The repository of a fork that was deleted is null. */
export const Pull = z.object({
  number: z.int(),
  html_url: z.string(),
  state: z.enum(["open", "closed"]),
  merged_at: z.string().nullable(),
  body: z.string().nullable(),
  head: z.object({ ref: z.string(), sha: CommitId, repo: z.object({ full_name: z.string() }).nullable() }),
  base: z.object({ ref: z.string(), repo: z.object({ full_name: z.string() }) }),
});
export type Pull = z.infer<typeof Pull>;

export function linkTo(
  { place }: GitHub,
  { number, html_url: url, head }: Pull,
  remote: string,
): PullRequest {
  return { ...place, number, url, remote, branch: head.ref };
}
