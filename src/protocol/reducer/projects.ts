import type { JournalEvent } from "../events.ts";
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
    default:
      return projects;
  }
}
