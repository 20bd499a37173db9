export type Environment = Record<string, string | undefined>;

const FOR_THE_BACKEND =
  /^(PATH|HOME|XDG_RUNTIME_DIR|DOCKER_(HOST|CONTEXT|CONFIG|CERT_PATH|TLS|TLS_VERIFY)|KUBECONFIG|PITWALL_BASE_IMAGE)$/;
/** Where the person's toolchains are, and which versions they have chosen. */
const FOR_TOOLCHAINS =
  /^((PY|RB|NOD|GO|J)ENV_(ROOT|VERSION)|(ASDF|MISE)_DATA_DIR|(NVM|FNM|SDKMAN|UV_PYTHON_INSTALL)_DIR|(JAVA|VOLTA|RUSTUP|XDG_DATA|XDG_CONFIG)_HOME|LD_LIBRARY_PATH)$/;
/** How ssh finds the person's keys. */
const FOR_SSH = /^(SSH_AUTH_SOCK|KRB5CCNAME)$/;
const FOR_THE_TASK = /^(ANTHROPIC_.*|PITWALL_(SANDBOX|IMAGE)|OTEL_EXPORTER_\w+_HEADERS)$/;

/** Set among the variables of a client that reaches the engine over SSH. */
export const VIA_SSH = "PITWALL_VIA_SSH";

/** What a client sends with `hello`. All of it, since only the engine knows which variables the config names. */
export function clientEnv(env: Environment): Record<string, string> {
  return pickEnv(env, () => true);
}

/** What a backend may know of the client's machine. It is journalled, so it holds no secret. */
export function hostEnv(env: Environment): Record<string, string> {
  return pickEnv(env, (name) => [FOR_THE_BACKEND, FOR_TOOLCHAINS, FOR_SSH].some((names) => names.test(name)));
}

/**
 * What the engine's own process inherits. Git hooks, credential helpers and a kubeconfig's plugin may need any key, so
 * only what is meant for pitwall alone is left out. No model provider or sandbox reads these.
 */
export function engineEnv(env: Environment): Record<string, string> {
  return pickEnv(env, (name) => !FOR_THE_TASK.test(name));
}

function pickEnv(env: Environment, wanted: (name: string) => boolean): Record<string, string> {
  return Object.fromEntries(
    Object.entries(env).filter((entry): entry is [string, string] => Boolean(entry[1]) && wanted(entry[0])),
  );
}
