# The sandbox image for Node projects. On a Debian base without Node, it installs Debian's.
ARG VERSION=lts
ARG BASE=node:${VERSION}-slim
FROM ${BASE}

# The toolchains of a mixed repository's other languages.
ARG PACKAGES=
RUN apt-get update \
  && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    bash ca-certificates curl git less make perl procps g++ python3 \
    $(command -v node > /dev/null || echo nodejs npm) \
    ${PACKAGES} \
  && rm -rf /var/lib/apt/lists/*

# Fetched on first use, from the registry that the sandbox is given.
RUN for tool in pnpm@10 yarn@1; do \
    file=/usr/local/bin/${tool%@*}; \
    [ -e $file ] || { printf '#!/bin/sh\nexec npx --yes %s "$@"\n' $tool > $file && chmod +x $file; }; \
  done
