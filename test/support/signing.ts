import { writeFileSync } from "node:fs";
import path from "node:path";

const SIGNATURE = "-----BEGIN PGP SIGNATURE-----\\nsigned\\n-----END PGP SIGNATURE-----\\n";

/** Has the world's repository sign its commits, with a script in place of gpg. */
export function signCommits(world) {
  const signer = path.join(world.folder, "signer");
  writeFileSync(
    signer,
    `#!/bin/sh\ncat > /dev/null; printf '\\n[GNUPG:] SIG_CREATED ' >&2; printf -- '${SIGNATURE}'\n`,
    { mode: 0o755 },
  );
  world.git("config", "gpg.program", signer);
  world.git("config", "commit.gpgSign", "true");
}
