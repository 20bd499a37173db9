import type { Delivery } from "../../../protocol/commands/remote.ts";
import type { Environment } from "../../../protocol/environment.ts";
import type { JournalEvent } from "../../../protocol/events.ts";
import { messageOf, UsageError } from "../../../protocol/failure.ts";
import { kindOf } from "../../../protocol/kinds.ts";
import { rootOf } from "../../../protocol/plan.ts";
import type { State, Task } from "../../../protocol/state.ts";
import { printable } from "../../../protocol/text.ts";
import type { ApprovalRequest } from "../../../protocol/values.ts";
import { TASK_FRAGMENT } from "../../../protocol/wire.ts";
import { readConfig } from "../../base/config/file.ts";
import { type EndpointKind, NotifyConfig } from "../../base/config/schema.ts";
import type { Folders } from "../../base/folders.ts";
import type { Route } from "../../services/network/dial.ts";
import { routeOf } from "../../services/network/settings.ts";
import type { Services } from "../../services/services.ts";
import type { Handlers } from "../../tasks/handlers.ts";
import { type LinkedNotification, type Notification, post } from "./endpoints.ts";

const RETRY_AFTER_MS = [5000, 60_000];

const APPROVAL_TITLES: Record<Exclude<ApprovalRequest["kind"], "memory">, string> = {
  command: "asks to run a command",
  edit: "asks to edit a file",
  host: "asks to reach a new host",
  plan: "has a plan for you to approve",
  question: "has a question",
  check: "needs your judgement on its check",
  environment: "proposes a set-up or a check",
};

/** Tells the person's endpoints when a task needs them or ends. No task waits for this. */
export class Notifier {
  readonly handlers = {
    "notify.test": (_, { caller }) => this.sendTest(routeOf(caller.env)),
  } satisfies Partial<Handlers>;

  constructor(
    private readonly services: Pick<Services, "folders" | "clock" | "journal" | "secrets">,
    private readonly phoneUrl: () => string | null,
    private readonly environmentOf: (task: string) => Environment,
  ) {}

  start(stop: AbortSignal): void {
    const { journal } = this.services;
    journal.onEvent((event) => {
      const notification = stop.aborted ? null : notificationOf(journal.state, event);
      if (!notification || !("task" in event)) return;
      this.send(notification, event.task, stop).catch((error: unknown) => {
        if (!stop.aborted) console.error(`Could not send "${notification.title}": ${messageOf(error)}`);
      });
    });
  }

  private async send(notification: Notification, task: string, stop: AbortSignal): Promise<void> {
    const { folders, clock, secrets } = this.services;
    const page = this.phoneUrl();
    const linked = {
      ...notification,
      message: printable(secrets.mask(notification.message)),
      // The link holds no token, since a paired device has its own.
      url: page && `${page}${TASK_FRAGMENT}${notification.task ?? ""}`,
    };
    const deliveries = endpointsOf(folders).map(async ([kind, address]) => {
      const attempt = (): ReturnType<typeof post> =>
        post(routeOf(this.environmentOf(task)), kind, address, linked);
      let failure = await attempt();
      for (const delay of RETRY_AFTER_MS) {
        if (!failure?.isTransient) break;
        await clock.sleep(delay, stop);
        failure = await attempt();
      }
      if (failure) console.error(`notify.${kind} missed "${linked.title}": ${failure.problem}`);
    });
    await Promise.all(deliveries);
  }

  private sendTest(route: Route): Promise<Delivery[]> {
    const { folders } = this.services;
    const endpoints = endpointsOf(folders);
    if (endpoints.length === 0)
      throw new UsageError(`Set notify.ntfy, notify.slack or notify.webhook in ${folders.config}.`);
    const notification: LinkedNotification = {
      event: "test",
      task: null,
      project: null,
      title: "pitwall can reach you",
      message: "You will hear when a task needs you or ends.",
      url: this.phoneUrl(),
    };
    return Promise.all(
      endpoints.map(async ([endpoint, address]) => ({
        endpoint,
        error: (await post(route, endpoint, address, notification))?.problem ?? null,
      })),
    );
  }
}

/** Null when the event neither needs the person nor ends a task. `state` has the event in it. */
function notificationOf(state: State, event: JournalEvent): Notification | null {
  const task = "task" in event ? state.tasks[event.task] : undefined;
  if (!task || task.eval) return null;
  const root = rootOf(state, task);
  const project = state.projects[root.project]?.name ?? null;
  const about = (kind: Notification["event"], text: string): Notification => ({
    event: kind,
    task: root.alias,
    project,
    title: `${root.alias} ${text}`,
    message: `${root.title} (${project ?? ""})`,
  });

  if (event.type === "approval.requested" && event.approval.kind !== "memory")
    return about("approval", APPROVAL_TITLES[event.approval.kind]);
  if (event.type !== "task.moved" || task !== root) return null;
  switch (event.state) {
    case "done":
      // The person has picked an attempt.
      if (event.by) return null;
      if (kindOf(task) === "question") return about("done", "has an answer");
      return about("done", task.verified ? "is done, and its check passed" : "is done, not verified");
    case "failed":
      return about("failed", "failed");
    case "cancelled":
      return about("cancelled", "was cancelled");
    // No notification when the person stopped it themselves.
    case "paused":
      return event.by ? null : about("paused", "is paused, and needs you");
    case "waiting":
      if (event.waitsFor === "pick") return about("waiting", "has attempts for you to pick from");
      return event.by || hasAsked(state, root) ? null : about("waiting", "waits for you");
    default:
      return null;
  }
}

function hasAsked(state: State, root: Task): boolean {
  return Object.values(state.approvals).some(({ task, kind }) => {
    const asker = state.tasks[task];
    return kind !== "memory" && asker !== undefined && rootOf(state, asker).id === root.id;
  });
}

/** Read from the person's own config each time. A repository's config cannot set them. */
function endpointsOf(folders: Folders): [EndpointKind, string][] {
  const { notify = {} } = readConfig(folders.config).values;
  return NotifyConfig.keyof().options.flatMap((kind): [EndpointKind, string][] =>
    notify[kind] ? [[kind, notify[kind]]] : [],
  );
}
