import type { Client } from "../../protocol/client.ts";
import { messageOf } from "../../protocol/failure.ts";
import { subscribe, type Subscription } from "../../protocol/reconnect.ts";
import type { CockpitState } from "../state/store.ts";

// The first requests on a connection. Nothing else of the cockpit is imported, so that it can load meanwhile.

type ProjectState = Pick<CockpitState, "noProject"> & Partial<Pick<CockpitState, "project">>;

export interface Opening {
  client: Client;
  project: Promise<ProjectState>;
  follow: Subscription;
}

export function openingOf(client: Client): Opening {
  return { client, project: loadProject(client), follow: subscribe(client) };
}

export function loadProject(client: Client): Promise<ProjectState> {
  return client.request("project.show", {}).then(
    (project) => ({ project, noProject: null }),
    (error: unknown) => ({ noProject: messageOf(error) }),
  );
}
