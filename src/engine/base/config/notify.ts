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

export type EndpointKind = keyof z.infer<typeof NotifyConfig>;
