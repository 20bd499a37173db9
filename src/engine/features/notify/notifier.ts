import { Failure, messageOf } from "../../../protocol/failure.ts";
import type { Delivery } from "../../../protocol/commands/remote.ts";
import { printable } from "../../../protocol/text.ts";
import { readConfig } from "../../base/config/file.ts";
import type { Engine } from "../../server/engine.ts";
import type { Remote } from "../../server/phone/remote.ts";
import { type EndpointKind, NotifyConfig } from "../../base/config/schema.ts";
import { type Linked, post } from "./endpoints.ts";
import { type Notification, notificationOf } from "./notification.ts";

const RETRY_AFTER_MS = [5000, 60_000];

/** Tells the person's endpoints when a task needs them or ends, until `stop`. No task waits for this. */
export function notifyOfTasks(engine: Engine, remote: Remote, stop: AbortSignal): void {
  async function deliver(kind: EndpointKind, address: string, notification: Linked): Promise<void> {
    let failure = await post(kind, address, notification);
    for (const delay of RETRY_AFTER_MS) {
      if (!failure?.mayPass) break;
      await engine.clock.sleep(delay, stop);
      failure = await post(kind, address, notification);
    }
    if (failure) console.error(`notify.${kind} missed "${notification.title}": ${failure.problem}`);
  }

  async function send(notification: Notification): Promise<void> {
    const linked = {
      ...notification,
      message: printable(engine.secrets.mask(notification.message)),
      url: remote.linkTo(notification.task ?? ""),
    };
    await Promise.all(endpointsOf(engine).map(([kind, address]) => deliver(kind, address, linked)));
  }

  engine.journal.onEvent((event) => {
    const notification = stop.aborted ? null : notificationOf(engine.journal.state, event);
    if (!notification) return;
    send(notification).catch((error: unknown) => {
      if (!stop.aborted) console.error(`Could not send "${notification.title}": ${messageOf(error)}`);
    });
  });
}

export function sendTestNotification(engine: Engine, remote: Remote): Promise<Delivery[]> {
  const endpoints = endpointsOf(engine);
  if (endpoints.length === 0)
    throw new Failure(
      "usage",
      `Set notify.ntfy, notify.slack or notify.webhook in ${engine.folders.config}.`,
    );
  const notification: Linked = {
    event: "test",
    task: null,
    project: null,
    title: "pitwall can reach you",
    message: "You will hear when a task needs you or ends.",
    url: remote.status.url,
  };
  return Promise.all(
    endpoints.map(async ([endpoint, address]) => ({
      endpoint,
      error: (await post(endpoint, address, notification))?.problem ?? null,
    })),
  );
}

/** From the person's own config alone, as it stands now. A repository has no say in where they are told. */
function endpointsOf({ folders }: Engine): [EndpointKind, string][] {
  const { notify = {} } = readConfig(folders.config).values;
  return NotifyConfig.keyof().options.flatMap((kind): [EndpointKind, string][] =>
    notify[kind] ? [[kind, notify[kind]]] : [],
  );
}
