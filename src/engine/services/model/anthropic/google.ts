// Google credentials, as the task's client has them. The library's own search would look at the engine's.
import { existsSync, readFileSync } from "node:fs";
import path from "node:path";
import type { AuthClient, GoogleAuth } from "google-auth-library";
import { z } from "zod";
import { messageOf } from "../../../../protocol/failure.ts";
import { CredentialsError, quote } from "../errors.ts";
import type { Service } from "../provider.ts";

const SCOPES = "https://www.googleapis.com/auth/cloud-platform";
const SIGN_IN =
  "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS to a key file.";

const CredentialsFile = z.looseObject({
  type: z.string(),
  project_id: z.string().optional(),
  quota_project_id: z.string().optional(),
});
const MachineToken = z.object({ access_token: z.string(), expires_in: z.number() });

type Signer = Pick<AuthClient, "getRequestHeaders">;

/** Throws when the client has no credentials. `project` is the one that they name. */
export function googleAuth({ env, fetch }: Service): { authClient: AuthClient; project?: string } {
  const token = env.ANTHROPIC_VERTEX_ACCESS_TOKEN?.trim();
  if (token) {
    const signer = {
      getRequestHeaders: () => Promise.resolve(new Headers({ authorization: `Bearer ${token}` })),
    };
    return { authClient: renewing(() => Promise.resolve(signer)) };
  }
  const file = googleCredentialsFile(env);
  if (file) {
    const { project_id, quota_project_id } = readCredentials(file);
    return { authClient: renewing(() => fileSigner(file, fetch)), project: project_id ?? quota_project_id };
  }
  const host = env.GCE_METADATA_HOST;
  if (host) return { authClient: renewing(() => machineSigner(host, fetch)) };
  throw new CredentialsError(
    `No Google credentials for Vertex AI. ${SIGN_IN} For a Google Cloud machine's own account, set GCE_METADATA_HOST=metadata.google.internal.`,
  );
}

export function googleCredentialsFile(env: Service["env"]): string | undefined {
  const folder = env.CLOUDSDK_CONFIG || (env.HOME && path.join(env.HOME, ".config", "gcloud"));
  const usual = folder && path.join(folder, "application_default_credentials.json");
  return env.GOOGLE_APPLICATION_CREDENTIALS || (usual && existsSync(usual) ? usual : undefined);
}

function readCredentials(file: string): z.infer<typeof CredentialsFile> {
  try {
    return CredentialsFile.parse(JSON.parse(readFileSync(file, "utf8")));
  } catch (error) {
    // A parser's message would quote the key.
    const cause = (error as NodeJS.ErrnoException).code ?? "it is not a credentials file";
    throw new CredentialsError(`The Google credentials in ${file} cannot be read (${cause}). ${SIGN_IN}`);
  }
}

/** Starts again after a failure, so that a task goes on after a new sign-in. */
function renewing(create: () => Promise<Signer>): AuthClient {
  let signer: Promise<Signer> | undefined;
  const getRequestHeaders = async (): Promise<Headers> => {
    try {
      return await (await (signer ??= create())).getRequestHeaders();
    } catch (error) {
      signer = undefined;
      if (error instanceof CredentialsError || isOutage(error)) throw error;
      throw new CredentialsError(
        `Google gave no token for the credentials (${quote(messageOf(error), 300)}). ${SIGN_IN}`,
      );
    }
  };
  // eslint-disable-next-line @typescript-eslint/no-unsafe-class-instance-assignment -- Vertex's client needs no more
  return { getRequestHeaders } as AuthClient;
}

/** The library's error for a request holds its `config`, and a status if there was an answer. */
function isOutage(error: unknown): boolean {
  if (!(error instanceof Error && "config" in error)) return false;
  const { status = 500 } = error as { status?: number };
  return status >= 500 || status === 429;
}

async function fileSigner(file: string, fetch: Service["fetch"]): Promise<Signer> {
  const library = await import("google-auth-library");
  const transporterOptions = { fetchImplementation: fetch };
  // An impersonation makes the client of its source through this method too, with no options.
  /* eslint-disable @typescript-eslint/no-deprecated -- its risk is a stranger's file, and this is the person's own */
  class ThroughFetch extends library.GoogleAuth {
    override fromJSON(...[json]: Parameters<GoogleAuth["fromJSON"]>): ReturnType<GoogleAuth["fromJSON"]> {
      return super.fromJSON(json, { transporterOptions });
    }
  }
  return new ThroughFetch({ scopes: SCOPES }).fromJSON(readCredentials(file));
  /* eslint-enable @typescript-eslint/no-deprecated */
}

async function machineSigner(host: string, fetch: Service["fetch"]): Promise<Signer> {
  const { OAuth2Client } = await import("google-auth-library");
  const client = new OAuth2Client({ transporterOptions: { fetchImplementation: fetch } });
  client.refreshHandler = async () => {
    const { data } = await client.transporter.request<unknown>({
      url: `http://${host}/computeMetadata/v1/instance/service-accounts/default/token`,
      headers: { "metadata-flavor": "Google" },
    });
    const { access_token, expires_in } = MachineToken.parse(data);
    return { access_token, expiry_date: Date.now() + expires_in * 1000 };
  };
  return client;
}
