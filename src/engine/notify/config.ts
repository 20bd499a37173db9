import { z } from "zod";

const endpoint = z.url({ protocol: /^https?$/, error: "Expected an http:// or https:// address" }).nullable();

export const NotifyConfig = z
  .strictObject({
    ntfy: endpoint.describe("The address of an ntfy topic."),
    slack: endpoint.describe("An incoming webhook of Slack, or of a service that takes its format."),
    webhook: endpoint.describe("An address that is sent each notification as JSON."),
  })
  .partial()
  .describe("Where to say that a task needs you or has ended. Read from your own config only.");

/** What to tell the person about the `notify` section of a repository's config. */
export function ignoredEndpoints(section: z.infer<typeof NotifyConfig> = {}): string[] {
  const keys = Object.entries(section).flatMap(([kind, address]) => (address ? `notify.${kind}` : []));
  return keys.length > 0
    ? [
        `The repository's config sets ${keys.join(" and ")}, which is ignored. Only your own config can set it.`,
      ]
    : [];
}

export type EndpointKind = keyof z.infer<typeof NotifyConfig>;
