# The sandbox image for Go projects. On a Debian base without Go, it installs Debian's.
ARG VERSION=1
ARG BASE=golang:${VERSION}
FROM ${BASE}

# The toolchains of a mixed repository's other languages.
ARG PACKAGES=
RUN apt-get update \
  && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    bash ca-certificates curl git less make perl procps gcc libc6-dev \
    $(command -v go > /dev/null || echo golang-go) \
    ${PACKAGES} \
  && rm -rf /var/lib/apt/lists/*

# The official image keeps it where only the image can write.
ENV GOPATH=
