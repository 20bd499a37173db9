# The sandbox image for Rust projects. On a Debian base without Rust, it installs Debian's.
ARG VERSION=1
ARG BASE=rust:${VERSION}-slim
FROM ${BASE}

# The toolchains of a mixed repository's other languages.
ARG PACKAGES=
# Debian 12's own cargo cannot read today's registries; cargo-web is its newer one.
RUN apt-get update \
  && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    bash ca-certificates curl git less make perl procps gcc libc6-dev libssl-dev pkg-config \
    $(command -v cargo > /dev/null || apt-cache pkgnames cargo | grep -x cargo-web || echo cargo) \
    ${PACKAGES} \
  && rm -rf /var/lib/apt/lists/*

# The official image keeps it where only the image can write.
ENV CARGO_HOME=
