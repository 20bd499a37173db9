# The sandbox image for C and C++ projects. Their test suites often run Python scripts.
ARG BASE=debian:trixie-slim
FROM ${BASE}

# The toolchains of a mixed repository's other languages.
ARG PACKAGES=
RUN apt-get update \
  && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    bash ca-certificates curl git less make perl procps g++ cmake ninja-build pkg-config python3 \
    libssl-dev zlib1g-dev \
    ${PACKAGES} \
  && rm -rf /var/lib/apt/lists/*
