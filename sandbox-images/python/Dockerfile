# The sandbox image for Python projects. On a Debian base without Python, it installs Debian's.
ARG VERSION=3.13
ARG BASE=python:${VERSION}-slim
FROM ${BASE}

# The toolchains of a mixed repository's other languages.
ARG PACKAGES=
RUN apt-get update \
  && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    bash ca-certificates curl git less make perl procps g++ \
    $(command -v python3 > /dev/null || echo python3 python3-dev python3-venv python-is-python3) \
    ${PACKAGES} \
  && rm -rf /var/lib/apt/lists/*
