// Failures to connect that trying again will not mend. Each message is whole: it names the cause and the way out.

/** The certificate of a service, or of the proxy, is not trusted, not valid now, or for another name. */
export class CertificateError extends Error {
  override readonly name = "CertificateError";
}

/** The person's proxy wants a login or refuses the host, or its variable is invalid. A proxy that is down is an outage. */
export class ProxyError extends Error {
  override readonly name = "ProxyError";
}

/** `holder` is the host that showed the certificate, and `code` is OpenSSL's or Node's. */
export function certificateError(holder: string, error: NodeJS.ErrnoException): CertificateError {
  const { code = "" } = error;
  const explained = (fault: string, wayOut: string): CertificateError =>
    new CertificateError(`The certificate of ${holder} ${fault} (${code}). ${wayOut}`);
  if (code === "CERT_HAS_EXPIRED" || code === "CERT_NOT_YET_VALID")
    return explained(
      code === "CERT_HAS_EXPIRED" ? "has expired" : "is not valid yet",
      "Check this machine's clock, or have the certificate renewed.",
    );
  if (code === "ERR_TLS_CERT_ALTNAME_INVALID")
    return explained(
      "is for another name",
      "Check the address: it must use a name that the certificate has.",
    );
  return explained(
    "is not from a trusted CA",
    "If your network or that server has a private CA, set NODE_EXTRA_CA_CERTS to the full path of its PEM file.",
  );
}

/** What a proxy's status means, when it answers in the place of `target`. Never quotes the proxy, which may echo a login. */
export function proxyFailure(
  proxy: { title: string; variable: string; hasLogin: boolean },
  status: number,
  target: string,
): Error {
  const { title, variable, hasLogin } = proxy;
  if (status === 407)
    return new ProxyError(
      `The ${title} ${hasLogin ? "refused the login" : "wants a login"} (407). Write ${variable} as http://USER:PASSWORD@HOST:PORT, with special characters percent-encoded. Only Basic logins work.`,
    );
  if (status >= 500 || status === 408 || status === 429)
    return new Error(`the ${title} answered ${status} for ${target}`);
  return new ProxyError(
    `The ${title} refuses to connect to ${target} (${status}). Have the host allowed there, or add it to NO_PROXY if this machine reaches it directly.`,
  );
}
