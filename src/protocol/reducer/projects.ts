import type { EventOf, JournalEvent } from "../events.ts";
import type { State } from "../state.ts";

export function reduceProjects(
  { projects, tasks, approvals }: State,
  event: JournalEvent,
): State["projects"] {
  switch (event.type) {
    case "project.added": {
      const { project: id, person, root, name } = event;
      return { ...projects, [id]: { id, person, root, name, trustedConfig: null, allow: [], hosts: [] } };
    }
    case "project.moved": {
      const { project: id, root, name } = event;
      return projects[id] ? { ...projects, [id]: { ...projects[id], root, name } } : projects;
    }
    case "project.trusted": {
      const project = projects[event.project];
      return project ? { ...projects, [project.id]: { ...project, trustedConfig: event.digest } } : projects;
    }
    case "approval.answered": {
      const project = projects[tasks[event.task]?.project ?? ""];
      const asked = approvals[event.approval];
      if (!project || !asked || event.answer !== "always") return projects;
      const list = asked.kind === "host" ? "hosts" : "allow";
      return {
        ...projects,
        [project.id]: { ...project, [list]: [...new Set([...project[list], ...asked.always])] },
      };
    }
    case "policy.forgotten": {
      const project = projects[event.project];
      if (!project) return projects;
      const without = (list: string[]): string[] => list.filter((rule) => rule !== event.rule);
      return {
        ...projects,
        [project.id]: { ...project, allow: without(project.allow), hosts: without(project.hosts) },
      };
    }
    default:
      return projects;
  }
}

/** A task also remembers each host that it was allowed, and would go on reaching one that its project has forgotten. */
export function withoutForgottenHost(
  tasks: State["tasks"],
  { project, rule }: EventOf<"policy.forgotten">,
): State["tasks"] {
  const changed = Object.values(tasks)
    .filter((task) => task.project === project && task.hosts[rule] === "allowed")
    .map((task) => {
      const hosts = Object.fromEntries(Object.entries(task.hosts).filter(([host]) => host !== rule));
      return [task.id, { ...task, hosts }] as const;
    });
  return changed.length > 0 ? { ...tasks, ...Object.fromEntries(changed) } : tasks;
}
