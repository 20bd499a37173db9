import type { Host, Probe } from "./backend.ts";

interface Entry {
  /** Loads the backend's code, and finds out whether it can be used. */
  probe(host: Host): Promise<Probe>;
  /** `auto` tries these, in this order. */
  automatic?: true;
  /** It runs images, and with them services. One that only `pulls` cannot use a bundled image or a Dockerfile. */
  images?: "builds" | "pulls";
}

/** A new backend is its own code and an entry here. The config, `doctor` and the engine know no other list. */
export const BACKENDS: Record<string, Entry> = {
  docker: {
    probe: async (host) => (await import("./backends/docker/backend.ts")).probeDocker(host),
    automatic: true,
    images: "builds",
  },
  bubblewrap: {
    probe: async (host) => (await import("./backends/bubblewrap.ts")).probeBubblewrap(host),
    automatic: true,
  },
  kubernetes: {
    probe: async (host) => (await import("./backends/kubernetes/backend.ts")).probeKubernetes(host),
    images: "pulls",
  },
  none: {
    probe: async (host) => ({ backend: (await import("./backends/none.ts")).noSandbox(host), detail: "" }),
  },
};

export const BACKEND_CHOICES = ["auto", ...Object.keys(BACKENDS)];

export const NEEDS_PULLABLE_IMAGE =
  "A cluster builds no images: set sandbox.image to one that it can pull, with bash, git and perl.\n" +
  "docs/kubernetes.md shows how to push one of pitwall's own.";
